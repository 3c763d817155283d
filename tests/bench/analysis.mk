.PHONY: bench-analysis
TEST_NEEDS += $(BUILD)/bench/stencil

$(BUILD)/bench/stencil: $(BUILD)/obj/tests/bench/stencil.o $(BUILD)/obj/all.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(NODE_LIBS)

bench-analysis: all $(BUILD)/bench/stencil
	@tests/bench/analysis.sh
