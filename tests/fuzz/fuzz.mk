# Each tests/fuzz/NAME_fuzz.c is a libFuzzer target. Its seeds are in tests/fuzz/NAME/, and its dictionary,
# if it has one, is tests/fuzz/NAME.dict. `make fuzz` runs each for FUZZ_SECONDS; `make fuzz-NAME` runs one.
FUZZ_NAMES := $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZERS := $(FUZZ_NAMES:%=$(BUILD)/fuzz/%_fuzz)
FUZZ_SECONDS ?= 300

$(BUILD)/fuzzobj/all.a: $(call objects,fuzzobj,$(SOURCES))

$(BUILD)/fuzzobj/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	@echo "CC $< (for fuzzing)"
	@$(CLANG) $(COMPILE) $(SANITIZE) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(BUILD)/fuzz/%_fuzz: $(BUILD)/fuzzobj/tests/fuzz/%_fuzz.o $(BUILD)/fuzzobj/all.a
	@mkdir -p $(@D)
	@$(CLANG) $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(NODE_LIBS) $(TOOL_LIBS)

.PHONY: fuzz
fuzz: $(FUZZ_NAMES:%=fuzz-%)

fuzz-%: $(BUILD)/fuzz/%_fuzz
	@mkdir -p $(BUILD)/fuzz/$*.corpus
	tests/fuzz/run $< -max_total_time=$(FUZZ_SECONDS) $(BUILD)/fuzz/$*.corpus
