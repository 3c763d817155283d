VERSION := 0.1.0
BUILD := build
CLANG ?= clang
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin" command -v bpftool || echo bpftool)
CFLAGS ?= -O2 -g
# gcc would clear each event with `rep stos`, which is slow to start.
TUNING := $(shell $(CC) -mstringop-strategy=libcall -E - </dev/null >/dev/null 2>&1 && echo -mstringop-strategy=libcall)
LDFLAGS ?= -Wl,-z,relro,-z,now
WARNINGS := -Wall -Wextra -Wshadow $(if $(CI),-Werror)
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
INCLUDES := -Iuserspace -I. -I$(BUILD) $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I cairo))
COMPILE := -std=gnu11 -D_GNU_SOURCE -DMPITRACE_VERSION='"$(VERSION)"' $(INCLUDES) $(WARNINGS)
BPF_COMPILE := -std=gnu11 -target bpf -mcpu=v3 -O2 -g -I. -I/usr/include/$(shell $(CC) -print-multiarch) $(WARNINGS)

# What runs on compute nodes needs nothing but libc, so that it can be copied there as one file.
NODE_LIBS := -Wl,-Bstatic -lbpf -ldw -lelf -lz -llzma -lbz2 -lzstd -ljansson -liberty -lseccomp -lcapstone \
	-lncursesw -ltinfo -Wl,-Bdynamic -lm -pthread
TOOL_LIBS := -lcairo -lopen-trace-format2 -lzstd -ljansson -lz -lm -pthread

SOURCES := $(filter-out userspace/cmd/node/% userspace/cmd/tool/%,$(wildcard userspace/*/*.c))
NODE_SOURCES := $(wildcard userspace/cmd/node/*.c)
TOOL_SOURCES := $(wildcard userspace/cmd/tool/*.c)
SKELETONS := $(patsubst bpf/%.bpf.c,$(BUILD)/%.skel.h,$(wildcard bpf/*.bpf.c))
objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(2))

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/mpitrace-bpf $(BUILD)/mpitrace-bpf-tool

$(BUILD)/mpitrace-bpf: $(call objects,obj,$(NODE_SOURCES)) $(BUILD)/obj/all.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(NODE_LIBS)

$(BUILD)/mpitrace-bpf-tool: $(call objects,obj,$(TOOL_SOURCES)) $(BUILD)/obj/all.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(TOOL_LIBS)

$(BUILD)/obj/all.a: $(call objects,obj,$(SOURCES))
$(BUILD)/asan/all.a: $(call objects,asan,$(SOURCES))
$(BUILD)/%/all.a:
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/obj/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(COMPILE) $(TUNING) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/asan/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	@echo "CC $< (sanitized)"
	@$(CC) $(COMPILE) $(SANITIZE) -MMD -MP -c -o $@ $<

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	@mkdir -p $(@D)
	@echo "BPF $<"
	@$(CLANG) $(BPF_COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/%.skel.h: $(BUILD)/bpf/%.bpf.o
	@$(BPFTOOL) gen object $(<:.o=.linked.o) $<
	@$(BPFTOOL) gen skeleton $(<:.o=.linked.o) name $*_bpf >$@

clean:
	rm -rf $(BUILD)

-include $(wildcard userspace/*/*.mk scripts/*.mk tests/*.mk tests/*/*.mk)
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
