"""A tiny Llama: generation, then the Trainer with evaluation, a checkpoint, and a run resumed from it.

The trained model is also saved and loaded in bfloat16.
"""

import paddleformers  # noqa: F401

# isort: split
import numpy as np
import paddle
from paddleformers.generation import GenerationConfig
from paddleformers.trainer import Trainer, TrainerCallback, TrainingArguments
from paddleformers.transformers import LlamaConfig, LlamaForCausalLM
from recording import finish, integers, make_repeatable, record, record_step

TOKENS = integers(64, 32, 17)
SAMPLES = [{"input_ids": row[:-1], "labels": row[1:]} for row in TOKENS]
SIZES = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}


def llama():
    # Paddle has the fused norm only on a GPU.
    return LlamaForCausalLM(
        LlamaConfig(**SIZES, num_attention_heads=4, num_key_value_heads=2, fuse_rms_norm=False)
    )


class Losses(TrainerCallback):
    def __init__(self, name):
        self.name = name

    def on_log(self, args, state, control, logs=None, **kwargs):
        if "loss" in logs:
            record_step(self.name, logs["loss"])


def trainer(model, name):
    arguments = TrainingArguments(
        name,
        device="cpu",
        amp_master_grad=False,
        # The default format needs a launcher to resume, on Paddle too.
        save_checkpoint_format="unified_checkpoint",
        load_checkpoint_format="unified_checkpoint",
        dataloader_shuffle=False,
        max_steps=12,
        save_steps=6,
        logging_steps=1,
        learning_rate=1e-2,
        per_device_train_batch_size=4,
        disable_tqdm=True,
        report_to=["none"],
    )
    data = {"train_dataset": SAMPLES, "eval_dataset": SAMPLES[:8]}
    return Trainer(model, args=arguments, callbacks=[Losses(name)], **data)


model = make_repeatable(llama())
model.eval()
for strategy, beams in ("greedy_search", 1), ("beam_search", 2):
    settings = GenerationConfig(decode_strategy=strategy, num_beams=beams, max_new_tokens=6, pad_token_id=0)
    tokens, scores = model.generate(paddle.to_tensor(TOKENS[:2, :5]), settings)
    record(f"{strategy} tokens", tokens)
    record(f"{strategy} scores", scores)

first = trainer(model, "first")
first.train()
record("evaluation", first.evaluate()["eval_loss"])

resumed = llama()
trainer(resumed, "resumed").train(resume_from_checkpoint="first/checkpoint-6")
for ours, theirs in zip(resumed.parameters(), model.parameters(), strict=True):
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)

OWN_FORMAT = {"convert_from_hf": False, "load_checkpoint_format": "unified_checkpoint"}
model.to(dtype="bfloat16")
model.save_pretrained(
    "half", safe_serialization=True, save_to_hf=False, save_checkpoint_format="unified_checkpoint"
)
loaded = LlamaForCausalLM.from_pretrained("half", dtype="bfloat16", **OWN_FORMAT)
for ours, theirs in zip(loaded.parameters(), model.parameters(), strict=True):
    np.testing.assert_array_equal(ours.astype("float32").numpy(), theirs.astype("float32").numpy())
finish()
