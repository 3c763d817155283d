# `make lib` builds libmpitrace and its header in build/lib; `make install-lib` installs them.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
SONAME := libmpitrace.so.1
LIBRARY_SOURCES := $(wildcard $(patsubst %,userspace/%/*.c,base mpi event store merge sink input analysis report))
TEST_NEEDS += lib

.PHONY: lib install-lib
lib: $(BUILD)/lib/$(SONAME) $(BUILD)/lib/mpitrace.h

$(BUILD)/pic/all.a: $(call objects,pic,$(LIBRARY_SOURCES))

$(BUILD)/pic/%.o: %.c
	@mkdir -p $(@D)
	@echo "CC $< (for the library)"
	@$(CC) $(COMPILE) $(CPPFLAGS) $(CFLAGS) -fPIC -fno-semantic-interposition -MMD -MP -c -o $@ $<

$(BUILD)/lib/$(SONAME): $(BUILD)/pic/userspace/library/mpitrace.o $(BUILD)/pic/all.a userspace/library/mpitrace.map
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--no-undefined,--version-script=$(lastword $^) \
		-o $@ $(filter-out %.map,$^) -lzstd -ljansson -lz -lm -pthread

# The event is described once, and copied into the one header that is installed.
$(BUILD)/lib/mpitrace.h: userspace/library/mpitrace.h userspace/event/event.h
	@mkdir -p $(@D)
	@sed -e '\|"event/event.h"|{r userspace/event/event.h' -e 'd}' $< | sed '/^#pragma once/d' >$@

install-lib: lib
	install -D -m 644 $(BUILD)/lib/$(SONAME) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libmpitrace.so"
	install -D -m 644 $(BUILD)/lib/mpitrace.h "$(DESTDIR)$(INCLUDEDIR)/mpitrace.h"
	install -d "$(DESTDIR)$(LIBDIR)/pkgconfig"
	sed 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' \
		userspace/library/mpitrace.pc.in >"$(DESTDIR)$(LIBDIR)/pkgconfig/mpitrace.pc"
	chmod 644 "$(DESTDIR)$(LIBDIR)/pkgconfig/mpitrace.pc"
