#!/usr/bin/env bash
# usage: speak.sh TEXT [WAV]
# Speaks TEXT into a WAV file. The first call downloads the voice, compiles it and builds the program.
set -euo pipefail
example=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$example/../..
folder=$root/build/speech
text=${1:?usage: speak.sh TEXT [WAV]}
wav=${2:-speech.wav}

voice=en_US-ljspeech-medium.onnx
source_folder=https://huggingface.co/rhasspy/piper-voices/resolve/main/en/en_US/ljspeech/medium

# usage: download FILE SHA256
download() {
  [[ -f $folder/$1 ]] && return
  echo "Downloading $1 ..." >&2
  curl --fail --location --silent --show-error --output "$folder/$1.part" "$source_folder/$1"
  sha256sum --check --quiet <<<"$2  $folder/$1.part"
  mv "$folder/$1.part" "$folder/$1"
}

if ! type -P espeak-ng >/dev/null; then
  echo "speak.sh needs espeak-ng for phonemes: apt-get install espeak-ng" >&2
  exit 1
fi
mkdir -p "$folder"
download "$voice" 6f52a751e2349abe7a76735eb09dc1875298c77ea2342ffd2fef79ff81b87f22
download "$voice.json" 141d612cc0a95ed7efc1ca936b845c2364967f2e9217c5dbfcf69fc4d6c65860

"$root/dev" build
if [[ $root/build/bin/etch -nt $folder/speak || $example/main.cpp -nt $folder/speak ]]; then
  echo "Compiling the voice, which takes a minute or two ..." >&2
  # A frame is 256 samples, so a sentence may last 23 seconds.
  "$root/build/bin/etch" compile "$folder/$voice" --name voice --max phonemes=512 --max 2048 \
    -o "$folder/voice"
  "$root/dev" exec g++ -std=c++17 -O2 -march=native -fno-math-errno -Wall -Wextra -Werror \
    -I "$folder/voice" "$example/main.cpp" "$folder/voice/voice.cpp" \
    "$folder/voice/voice_weights_link.S" -o "$folder/speak"
fi

"$root/dev" exec python "$example/phonemes.py" "$folder/$voice.json" <<<"$text" |
  "$folder/speak" "$wav"
