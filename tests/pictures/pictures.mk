TEST_NEEDS += $(BUILD)/pictures/generate

$(BUILD)/pictures/generate: $(BUILD)/obj/tests/pictures/generate.o $(BUILD)/obj/all.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(TOOL_LIBS)

.PHONY: bench-page
bench-page: all $(BUILD)/pictures/generate
	@node tests/pictures/bench.js $(BUILD)
