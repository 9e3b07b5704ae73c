"""Turns the text on standard input into a Piper voice's phoneme ids, one line for each sentence."""

import argparse
import json
import re
import subprocess
import sys
import unicodedata
from pathlib import Path
from typing import Any

BEGIN, PAD, END = "^", "_", "$"


def phonemes_of(sentence: str, language: str) -> str:
    """espeak-ng drops the punctuation that the voice takes its pauses from, so it is put back."""
    clauses = []
    for words, mark in re.findall(r"(.+?)(?:([,;:.!?])[.!?\"')]*(?:\s+|$)|$)", sentence):
        spoken = subprocess.run(
            ["espeak-ng", "-q", "--ipa", "-v", language, "--stdin"],
            input=words + "\n",
            capture_output=True,
            encoding="utf-8",
            check=True,
        )
        clauses.append(" ".join(spoken.stdout.split()) + mark)
    return unicodedata.normalize("NFD", " ".join(clauses))


def ids_of(sentence: str, voice: dict[str, Any]) -> list[int]:
    table = voice["phoneme_id_map"]
    phonemes = phonemes_of(sentence, voice["espeak"]["voice"])
    if unknown := sorted(set(phonemes) - set(table)):
        sys.exit(f"the voice has no sound for {unknown} in {sentence!r}")
    return [number for each in PAD.join([BEGIN, *phonemes, END]) for number in table[each]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", type=Path, help="the voice's .onnx.json file")
    voice = json.loads(parser.parse_args().voice.read_text(encoding="utf-8"))
    for sentence in re.split(r"(?<=[.!?]) ", " ".join(sys.stdin.read().split())):
        if sentence:
            print(*ids_of(sentence, voice))


if __name__ == "__main__":
    main()
