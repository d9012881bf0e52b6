"""Writes expected.json: what sentence-transformers makes of some texts. Embeddings are in ten-thousandths."""

import json
import sys
from pathlib import Path

from sentence_transformers import SentenceTransformer

PARAGRAPH = (
    "A kernel that faults takes its whole process with it. The pool starts another worker, maps the weights again, and"
    " repeats the runs that were in flight, so that a client sees a pause of some milliseconds but never an error. "
)
TEXTS = [
    "",
    "A cat sits on the mat.",
    "Ça coûte 5 € à Zürich, naïve café.",
    "東京の𠮷野家で牛丼を食べる",
    "Ο ΟΔΥΣΣΕΥΣ ήταν βασιλιάς",
    "Привет, мир! مرحبا بالعالم 한국어 नमस्ते 🚀",
    " tabs\tand\r\nlines,\u00a0a [MASK] and a \x00 ",
    PARAGRAPH,
    PARAGRAPH * 3,
    PARAGRAPH * 5 + "The weather in Paris is mild in spring, and the museums are full of visitors. " * 20,
    "word " * 254,
]

model = SentenceTransformer(sys.argv[1] if sys.argv[1:] else "sentence-transformers/all-MiniLM-L6-v2", device="cpu")
lines = []
for text, embedding in zip(TEXTS, model.encode(TEXTS)):
    ids = model.tokenize([text])["input_ids"][0].tolist()
    entry = {"text": text, "ids": ids, "embedding": [round(10_000 * float(value)) for value in embedding]}
    lines.append(json.dumps(entry, ensure_ascii=False, separators=(",", ":")))
Path(__file__).with_name("expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")
