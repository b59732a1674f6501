"""Three of PaddleClas's networks. Its release on PyPI has no training loop, so this is a plain one."""

import paddle
import paddleclas
from recording import finish, integers, make_repeatable, normal, record, record_step

images, labels = paddle.to_tensor(normal(8, 3, 64, 64)), paddle.to_tensor(integers(10, 8))
for name in "PPLCNet_x0_25", "ResNet18", "MobileViT_XXS":
    model = make_repeatable(getattr(paddleclas, name)(pretrained=False, class_num=10))
    optimizer = paddle.optimizer.Momentum(1e-4, parameters=model.parameters(), weight_decay=1e-4)
    for _ in range(3):
        loss = paddle.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        record_step(name, loss)
    model.eval()
    record(f"{name} logits", model(images))
finish()
