"""The recipe for a progress bar in docs/debugging.md."""

import io

import tqdm

import weirflow as wf


def test_a_traced_loop_drives_a_progress_bar(executor):
    seen = []
    with tqdm.tqdm(total=1000, file=io.StringIO()) as bar:

        def report(steps, loss):
            bar.update(int(steps))
            seen.append(float(loss))

        @wf.function
        def train(loss):
            for step in wf.range(1000):
                loss += 1
                if step % 250 == 249:
                    wf.numpy_function(report, [250, loss], [])
            return loss

        train(wf.constant(0.0))
    assert bar.n == 1000 and seen == [250, 500, 750, 1000]
