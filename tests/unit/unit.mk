# Each tests/unit/NAME_test.c is a cmocka program, built with ASan and UBSan. Other C files here are shared.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/*_test.c))
UNIT_SHARED := $(filter-out %_test.c,$(wildcard tests/unit/*.c))

$(BUILD)/unit/%: $(BUILD)/asan/tests/unit/%.o $(call objects,asan,$(UNIT_SHARED)) $(BUILD)/asan/all.a
	@mkdir -p $(@D)
	@$(CC) $(SANITIZE) -o $@ $^ -lcmocka $(NODE_LIBS) $(TOOL_LIBS)

.PHONY: unit
unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done
