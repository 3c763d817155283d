# Benchmarks that need no MPI: they run on a simulated job.
.PHONY: bench-sinks bench-merge
TEST_NEEDS += $(BUILD)/bench/simulate

$(BUILD)/bench/simulate $(BUILD)/bench/sinks: $(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o \
		$(BUILD)/obj/tests/unit/cluster.o $(BUILD)/obj/all.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(NODE_LIBS)

bench-sinks: $(BUILD)/bench/sinks
	@$<

bench-merge: $(BUILD)/bench/simulate $(BUILD)/mpitrace-bpf
	@tests/bench/merge.sh
