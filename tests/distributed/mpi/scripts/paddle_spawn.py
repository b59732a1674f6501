import paddle
import paddle.distributed as dist


def work(factor):
    dist.init_parallel_env()
    total = paddle.to_tensor([dist.get_rank() + 1.0])
    dist.all_reduce(total)
    return total.item() * factor / (factor - dist.get_rank())


if __name__ == "__main__":
    context = dist.spawn(work, (2,), nprocs=2, join=False)
    while not context.join(0.05):
        pass
    print([queue.get() for queue in context.return_queues])
    try:
        dist.spawn(work, (1,), nprocs=2)
    except RuntimeError as error:
        print(error)
