"""A classifier with GPT-2's tokeniser takes raw strings where there is only TensorFlow."""

import json
import re

import numpy as np

from tests.support import WITHOUT_TFGRAPH, run_example, run_python
from tests.tokenizer_files import downloaded

SERVE = """
sys.modules.update(tokenizers=None, tensorflow_text=None)
import json, tensorflow as tf
served = tf.saved_model.load(sys.argv[1]).signatures["serve_tensors"]
print(served(text=tf.constant(json.load(sys.stdin)))["output"].numpy().tolist())
"""


def test_it_is_served_as_it_was_trained(tmp_path, capsys):
    downloaded("openai-community/gpt2", "tokenizer.json")
    found = run_example("classify_with_bpe", tmp_path)
    assert float(re.search(r"Accuracy (\S+)", capsys.readouterr().out)[1]) > 0.95
    texts = ["Where is my PIN?", "Ma mortgage,\n\n  s'il vous plaît!", "a wire " * 50]
    done = run_python("-c", WITHOUT_TFGRAPH + SERVE, tmp_path / "served", input=json.dumps(texts))
    served, batch = json.loads(done.stdout), found["prep"]({"text": texts, "label": [0] * 3})
    np.testing.assert_allclose(served, found["model"]((batch["text"], batch["text_mask"])), atol=1e-5)
    assert np.argmax(served, 1).tolist() == [0, 1, 2]
