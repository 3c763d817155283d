# Add to TEST_NEEDS what an end-to-end test needs built.
.PHONY: test lint

# A second make, so that the lists are complete whatever order the .mk files are read in.
test:
	@$(MAKE) -s all $(UNIT_TESTS) $(FUZZERS) $(TEST_NEEDS)
	@tests/run

lint:
	@scripts/lint

print-%:
	$(info $($*))@:
