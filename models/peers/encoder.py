"""ONNX Runtime, as a program that answers each line of its input with one line.

    encoder.py MODEL THREADS

A line is a command, and then a JSON list with the tokens of each sentence. They are padded and
masked. `states` gives the hidden states of the real tokens, and `time` the seconds of one run.
"""

import json
import sys
import time

import numpy as np
import onnxruntime  # type: ignore[import-untyped]


def main() -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(sys.argv[2])
    # Its workers spin within a run, and would otherwise go on into the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(sys.argv[1], options)
    for line in sys.stdin:
        command, argument = line.split(maxsplit=1)
        sentences = json.loads(argument)
        lengths = np.array([len(sentence) for sentence in sentences])
        mask = np.arange(lengths.max()) < lengths[:, None]
        tokens = np.zeros(mask.shape, np.int64)
        tokens[mask] = np.concatenate(sentences)
        inputs = {
            "input_ids": tokens,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(tokens),
        }
        start = time.perf_counter()
        [states] = session.run(["last_hidden_state"], inputs)
        seconds = time.perf_counter() - start
        print(*(states[mask].ravel() if command == "states" else [seconds]), flush=True)


if __name__ == "__main__":
    main()
