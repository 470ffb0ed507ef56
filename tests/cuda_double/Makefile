# Builds the double, and its tests, in OUT. Compiled kernels are kept in MODULE_CACHE. `.ci/cuda` sets both.
ifeq ($(and $(OUT),$(MODULE_CACHE)),)
$(error OUT and MODULE_CACHE must be set)
endif

COMPILER := $(shell command -v g++)
FLAGS := -std=c++20 -Wall -Wextra -Werror -march=x86-64-v3
LIBRARY_FLAGS := $(FLAGS) -O2 -ffp-contract=fast -fPIC -fvisibility=hidden \
    -DCOMPILER='"$(COMPILER)"' -DMODULE_CACHE='"$(MODULE_CACHE)"' -DPRELUDE='"$(OUT)/prelude.h"'
LINK := -L$(OUT)/lib -lcuda -Wl,-rpath,$(OUT)/lib
ALIASES := $(OUT)/lib/libnvrtc.so.12 $(OUT)/lib/libcublasLt.so.12

.DELETE_ON_ERROR:
.PHONY: all test

all: $(OUT)/precompile

test: $(OUT)/self_test
	$< tests/kernels.cu ../../crates/kernels/cuda/common.cuh

$(OUT)/prelude.h: device/runtime.h device/prelude.h
	sed '/^#pragma once/d; /^#include/d' $^ > $@

$(OUT)/compiler.o: $(OUT)/prelude.h

$(OUT)/%.o: src/%.cpp
	$(COMPILER) $(LIBRARY_FLAGS) -c $< -o $@

# The C++ library is linked in, since loading it would be most of the time that a short process spends here.
$(OUT)/lib/libcuda.so: $(patsubst src/%.cpp,$(OUT)/%.o,$(wildcard src/*.cpp))
	mkdir -p $(@D) $(MODULE_CACHE)
	$(COMPILER) -shared -static-libstdc++ -Wl,--exclude-libs,ALL,--no-undefined $^ -o $@.part
	mv $@.part $@

# The three libraries are one file, and so share their state.
$(ALIASES): | $(OUT)/lib/libcuda.so
	ln -sf libcuda.so $@

# Made last, so that it stands for a finished build.
$(OUT)/precompile: precompile.cpp | $(ALIASES)
	$(COMPILER) $(FLAGS) $< $(LINK) -o $@.part
	mv $@.part $@

$(OUT)/self_test: $(wildcard tests/*.cpp tests/*.h) $(OUT)/lib/libcuda.so | $(ALIASES)
	$(COMPILER) $(FLAGS) $(filter %.cpp,$^) $(LINK) -o $@
