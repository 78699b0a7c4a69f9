"""Runs `kiln generate`."""

import json
import subprocess

from onnx_cases import KILN


def run(model, prompt, *flags, **options):
    arguments = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [KILN, "generate", model, "--json", f"--prompt={','.join(map(str, prompt))}", *arguments, *flags]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)


def generate(model, prompt, *flags, **options):
    result = run(model, prompt, *flags, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def ids(tokens):
    return [token["id"] for token in tokens]
