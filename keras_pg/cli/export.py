from pathlib import Path

from keras_pg.cli.output import writable
from keras_pg.errors import writing_to


def command(run: Path, /, output: Path) -> None:
    """Write a run's exported policy as TFLite or ONNX, and check the file against the policy.

    Args:
        run: The run's folder.
        output: A .tflite or .onnx file to write.
    """
    from keras_pg.runs.files import replacing
    from keras_pg.runs.folder import load

    output = writable(output, "--output", (".tflite", ".onnx"))
    policy = load(run)
    from keras_pg.runs.conversion import TRIALS, convert, require_packages

    require_packages(output.suffix.lower())
    content, inputs, outputs = convert(policy, output.suffix.lower())
    with writing_to(output, "--output"), replacing(output) as file:
        file.write(content)
    print(f"Wrote {output} ({len(content):,} bytes). It matched the policy on {TRIALS} inputs.")
    for role, arrays in {"input": inputs, "output": outputs}.items():
        for name, array in arrays.items():
            shape = ", ".join(map(str, ("batch", *array.shape[1:])))
            print(f"  {role:<8}{name}: {array.dtype} [{shape}]")
