"""The recipe for chats does what its page says."""

import json

from tests.chat_models import chat, small_model
from tests.steps.text.test_chat import text_of
from tests.support import run_example


def test_it_learns_the_answers_alone_and_no_label_crosses_a_record(tmp_path):
    rows = [{"id": n, "messages": chat(f"Question {n}?", "Yes.", "Sure?", "Quite.")} for n in range(160)]
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, rows)))
    folder = small_model(tmp_path / "model")
    found, records = run_example("finetune_chat", folder, tmp_path / "chats.jsonl"), 0
    assert found["losses"][-1] < 0.2 < found["losses"][0]
    for features, labels in found["batches"].unbatch().as_numpy_iterator():
        segments = features["seq_segment_ids"]
        assert (labels[segments == 0] == -100).all()
        for own in (segments == each + 1 for each in range(segments.max())):
            assert text_of(folder, labels[own].tolist()) == "¦Yes.<|im_end|>¦Quite.<|im_end|>¦"
            is_label, records = labels[own][:-1] >= 0, records + 1
            assert (labels[own][:-1] == features["ids"][own][1:])[is_label].all()
    assert records == len(rows)
