PROBE_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/probes/*.c))
TEST_NEEDS += $(PROBE_TOOLS)

$(PROBE_TOOLS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/obj/all.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -o $@ $^ $(NODE_LIBS)

.PHONY: bench-extras
bench-extras: all
	@tests/probes/bench
