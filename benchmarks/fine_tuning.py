"""The tutorial's tank gets a stronger heater: fine-tuning against three times the steps afresh."""

import re
import tempfile
from pathlib import Path

import keras_pg

TUTORIAL = Path(__file__).parent.parent / "docs" / "tutorial.md"
STRONGER = {"env_kwargs": {"power": 14}}

if __name__ == "__main__":
    exec(re.search(r"```python\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL)[1], page := {})
    for seed in range(3):
        with tempfile.TemporaryDirectory() as folder:
            same = {"env": page["Tank"], "seed": seed, "memory": "gru", "workers": 0, "quiet": True}
            same["threads"] = 1
            source = keras_pg.train(**same, steps=98_304, run_dir=f"{folder}/source")
            afresh = keras_pg.train(**same, **STRONGER, steps=98_304, run_dir=f"{folder}/afresh")
            tuned = keras_pg.train(
                **same, **STRONGER, steps=32_768, start_from=source, run_dir=f"{folder}/tuned"
            )
            scores = keras_pg.evaluate(source, **STRONGER), tuned.summary, afresh.summary
            print(
                *(
                    f"{name} {s['return_mean']:.1f}"
                    for name, s in zip(("unchanged", "fine-tuned", "afresh"), scores, strict=True)
                ),
                flush=True,
            )
