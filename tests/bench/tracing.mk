# What tracing costs a real job. BENCH_PARTS picks among the parts of tracing.sh.
.PHONY: bench bench-tracing

$(BUILD)/bench/floor: $(BUILD)/obj/tests/bench/floor.o $(BUILD)/obj/all.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(NODE_LIBS)

bench-tracing: all $(BUILD)/bench/floor
	@tests/bench/tracing.sh $(BENCH_PARTS)

# One after another, since each needs the cores to itself.
bench:
	@for part in tracing sinks analysis page merge; do $(MAKE) -s bench-$$part || exit; done
