# `make qemu` traces real jobs on Debian's kernels, under software emulation; `make qemu-6.1` takes one.
.PHONY: qemu
qemu: qemu-6.1 qemu-6.12

qemu-%: all
	@tests/qemu/boot $*
