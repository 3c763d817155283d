# `make install` and `make uninstall` honour PREFIX and DESTDIR. `make deb` leaves a package in build/.
PREFIX ?= /usr/local
BINDIR = $(PREFIX)/bin
# mpitrace-bpf looks for its tool here, relative to itself.
TOOLDIR = $(PREFIX)/libexec/mpitrace-bpf
DATADIR = $(PREFIX)/share
DOCDIR = $(DATADIR)/doc/mpitrace-bpf
UNITDIR ?= $(PREFIX)/lib/systemd/system
MAN_PAGE = $(DATADIR)/man/man1/mpitrace-bpf.1
COMPLETION = $(DATADIR)/bash-completion/completions/mpitrace-bpf

# install_configured MODE SOURCE DESTINATION: the scripts name the default place of the command.
install_configured = install -D -m $(1) $(2) "$(DESTDIR)$(3)" && \
	sed -i 's|/usr/local/bin/|$(BINDIR)/|' "$(DESTDIR)$(3)"

.PHONY: install install-node uninstall deb

$(BUILD)/mpitrace-bpf.1: scripts/make-man scripts/mpitrace-bpf.1.in $(BUILD)/mpitrace-bpf $(BUILD)/mpitrace-bpf-tool
	scripts/make-man $(BUILD)/mpitrace-bpf <scripts/mpitrace-bpf.1.in >$@

install-node: $(BUILD)/mpitrace-bpf
	install -D -m 755 $< "$(DESTDIR)$(BINDIR)/mpitrace-bpf"
	$(call install_configured,755,scripts/slurm/prolog,$(TOOLDIR)/slurm-prolog)
	$(call install_configured,755,scripts/slurm/epilog,$(TOOLDIR)/slurm-epilog)
	$(call install_configured,644,scripts/systemd/mpitrace-bpf@.service,$(UNITDIR)/mpitrace-bpf@.service)

install: install-node install-lib $(BUILD)/mpitrace-bpf-tool $(BUILD)/mpitrace-bpf.1
	install -D -m 755 $(BUILD)/mpitrace-bpf-tool "$(DESTDIR)$(TOOLDIR)/mpitrace-bpf-tool"
	install -D -m 644 $(BUILD)/mpitrace-bpf.1 "$(DESTDIR)$(MAN_PAGE)"
	install -D -m 644 scripts/completion.bash "$(DESTDIR)$(COMPLETION)"
	install -D -m 644 -t "$(DESTDIR)$(DOCDIR)" $(wildcard README.md) LICENSE
	install -D -m 644 -t "$(DESTDIR)$(DOCDIR)/docs" $(wildcard docs/*.md docs/*.png)

uninstall:
	rm -rf "$(DESTDIR)$(TOOLDIR)" "$(DESTDIR)$(DOCDIR)"
	rm -f "$(DESTDIR)$(BINDIR)/mpitrace-bpf" "$(DESTDIR)$(MAN_PAGE)" "$(DESTDIR)$(COMPLETION)" \
		"$(DESTDIR)$(UNITDIR)/mpitrace-bpf@.service" "$(DESTDIR)$(INCLUDEDIR)/mpitrace.h" \
		"$(DESTDIR)$(LIBDIR)/libmpitrace.so" "$(DESTDIR)$(LIBDIR)/$(SONAME)" \
		"$(DESTDIR)$(LIBDIR)/pkgconfig/mpitrace.pc"

deb: all lib $(BUILD)/mpitrace-bpf.1
	+scripts/debian/make-deb $(VERSION) $(BUILD)
