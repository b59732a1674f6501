import gzip
import itertools

import numpy as np
import pytest

import dygrad

pytest.importorskip("tqdm")

from examples import deepfefm

pytestmark = pytest.mark.training


def line(label="1", count="5", category="68fd1e64", last=""):
    return "\t".join([label, count, *["-1", "", "0"] * 4, category, *["80e26c9b"] * 24, last])


TEXT = "\n".join([line(), line("0", "", ""), line("0", "1000", last="9727dd16"), line("1", "1001")]) + "\n"


def test_training_learns_the_pairs_in_synthetic_data(capsys):
    log_loss, auc = deepfefm.main(["--rows", "20000", "--epochs", "2"])
    assert log_loss < 0.52 and auc > 0.7
    assert "synthetic" in capsys.readouterr().out


def test_training_on_a_file(tmp_path, capsys):
    path = tmp_path / "train.txt"
    path.write_text("\n".join(line(str(i % 2), category="ab"[i % 2]) for i in range(500)))
    assert deepfefm.main(["--data", str(path), "--rows", "400", "--batch-size", "16"])[1] == 1
    printed = capsys.readouterr().out
    assert "360 rows to train on" in printed and "synthetic" not in printed


def test_pair_terms_use_a_symmetric_matrix_for_each_pair():
    model = deepfefm.DeepFEFM(10, fields=4, width=3)
    embeddings = np.random.default_rng(0).normal(size=(5, 4, 3)).astype("float32")
    expected = [
        np.einsum("bi,ij,bj->b", embeddings[:, i], matrix + matrix.T, embeddings[:, j])
        for (i, j), matrix in zip(itertools.combinations(range(4), 2), model.pair_matrices.numpy())
    ]
    np.testing.assert_allclose(model.pair_terms(dygrad.to_tensor(embeddings)).numpy().T, expected, atol=1e-6)


def test_the_table_gets_one_rows_gradient_from_all_paths():
    dygrad.seed(0)
    model = deepfefm.DeepFEFM(10, fields=3, width=2).to(dtype="float64")
    model.eval()
    ids, table = dygrad.to_tensor([[0, 4, 7], [0, 5, 7]]), model.table.weight
    model(ids).sum().backward()
    assert table.grad.is_selected_rows()
    values, numeric = table.numpy(), np.zeros((10, 3))
    for index, sign in itertools.product(np.ndindex(10, 3), (1, -1)):
        shifted = values.copy()
        shifted[index] += sign * 1e-6
        table.set_value(shifted)
        numeric[index] += sign * model(ids).sum().item() / 2e-6
    np.testing.assert_allclose(table.grad.to_dense().numpy(), numeric, atol=1e-8)


def test_metrics():
    labels = np.float32([1, 0, 1, 0, 0])
    assert deepfefm.auc(labels, np.array([3.0, 1, 1, 0, 2])) == 4.5 / 6
    assert deepfefm.log_loss(labels[:2], np.array([np.log(3), 1000])) == pytest.approx(
        (np.log(4 / 3) + 1000) / 2
    )


def test_values_that_are_rare_or_absent_in_training_share_a_row():
    codes = np.array([[0, 0], [1, 0], [1, 0], [2, 1], [2, 1]])
    ids, height = deepfefm.table_rows(codes, training_rows=3, least=2)
    assert (ids.tolist(), height) == ([[0, 3], [1, 3], [1, 3], [0, 2], [0, 2]], 4)


FILES = {
    "plain.txt": TEXT.encode(),
    "windows.txt": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "spreadsheet.txt": TEXT.encode("utf-16"),
    "latin.txt": TEXT.replace("68fd1e64", "café").encode("latin-1"),
    "header.txt": ("Label\tI1\n\n" + TEXT + "\n").encode(),
    "pandas.txt": TEXT.replace("\t5\t", "\t5.0\t").encode(),
    "quoted.txt": "".join('"' + row.replace("\t", '"\t"') + '"\n' for row in TEXT.splitlines()).encode(),
    "packed.gz": gzip.compress(TEXT.encode()),
}


@pytest.mark.parametrize("name", FILES)
def test_reading(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    rows = deepfefm.read_criteo(tmp_path / name)
    assert rows.labels.tolist() == [1, 0, 0, 1]
    assert rows.codes[:, [0, 13, 38]].T.tolist() == [[0, 1, 2, 2], [0, 1, 0, 0], [0, 0, 1, 0]]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (line().replace("\t", ","), "expected 40 tab-separated fields .* found 1"),
        (line() + "\tx", "expected 40 .* found 41"),
        (line(label="2"), "the label must be 0 or 1"),
        (line(label=""), "the label must be a whole number"),
        (line(count="1.5"), "column 2 must be a whole number, but is '1.5'"),
        (line(count="1.000"), "column 2"),
        (line(count="nan"), "column 2"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_reported_by_number(tmp_path, bad, message):
    (tmp_path / "train.txt").write_text(f"{TEXT}\n{bad}\n{TEXT}")
    with pytest.raises(SystemExit, match=f"train.txt: line 6: {message}"):
        deepfefm.main(["--data", str(tmp_path / "train.txt")])


def test_unusable_files(tmp_path):
    (tmp_path / "empty.txt").write_text("")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(TEXT.encode())[:-12])
    for name, message in [
        ("empty.txt", "0 rows are too few"),
        ("cut.gz", "cut.gz"),
        ("absent", "No such file"),
    ]:
        with pytest.raises(SystemExit, match=message):
            deepfefm.main(["--data", str(tmp_path / name)])
