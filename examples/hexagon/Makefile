# make emulate
#
# Needs Debian's clang-19, lld-19, qemu-user and libstdc++-arm-none-eabi-dev.
ETCH = etch
BUILD = build
MODEL = ../quantised/digits_int8.onnx

CC = clang-19
CXX = clang++-19
CORE = --target=hexagon-unknown-linux-musl -mv66 -mhvx -mhvx-length=128b -G0 -fno-pic
# Without these, LLD 19 and Clang 19 can make wrong code: see docs/building.md.
WORKAROUNDS = -mllvm=-mno-pairing -mllvm=-rdf-opt=false
CFLAGS = $(CORE) -O2 $(WORKAROUNDS) -ffreestanding -nostdlibinc -ffunction-sections \
  -Wall -Wextra -Wpedantic

# Debian has no libraries for Hexagon. The Arm toolchain lends the standard headers, and a header
# of etch's supplies memcpy and division. With the Hexagon SDK, leave both out.
STANDARD_HEADERS := $(shell arm-none-eabi-g++ -xc++ -E -v /dev/null 2>&1 | sed -n 's,^ \(/[^ ]*\)$$,-idirafter \1,p')
RUNTIME := $(shell "$(ETCH)" --include-dir)/../harness/hexagon_runtime.hpp
CXXFLAGS = $(CFLAGS) -std=c++17 -fno-exceptions -fno-rtti -fno-math-errno \
  -D__IEEE_LITTLE_ENDIAN $(STANDARD_HEADERS)

$(BUILD)/classify: $(BUILD)/main.o $(BUILD)/digits.o $(BUILD)/runtime.o
	$(CC) $(CORE) -nostdlib -static -fuse-ld=lld -Wl,--gc-sections $^ -o $@

emulate: $(BUILD)/classify
	qemu-hexagon $<

# etch always renews digits.d, and renews the manifest only when some generated file changes.
$(BUILD)/digits.d: $(MODEL)
	"$(ETCH)" compile $(MODEL) -o $(BUILD) --name digits --target hexagon --weights-as-arrays --depfile
include $(BUILD)/digits.d

$(BUILD)/digits.o: $(BUILD)/digits.cpp $(BUILD)/digits.manifest
	$(CXX) $(CXXFLAGS) -I$(BUILD) -c $< -o $@

$(BUILD)/main.o: main.c ../quantised/classify.h ../quantised/samples.h $(BUILD)/digits.h
	$(CC) $(CFLAGS) -I$(BUILD) -I../quantised -c $< -o $@

$(BUILD)/runtime.o:
	$(CXX) $(CXXFLAGS) -c -xc++ -Wno-pragma-once-outside-header "$(RUNTIME)" -o $@

.PHONY: emulate
