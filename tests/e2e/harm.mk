# The long forms of the tests that the tracer does no harm.
.PHONY: survival soak
SOAK_MINUTES ?= 20

survival: all
	SURVIVAL_ROUNDS=200 BATS_TEST_TIMEOUT=3600 bats --timing --print-output-on-failure tests/e2e/survival.bats

soak: all
	@tests/e2e/soak $(SOAK_MINUTES)
