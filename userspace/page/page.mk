TOOL_LIBS += -lmicrohttpd

# page.c takes these in with .incbin, which the compiler's dependency lists leave out.
$(foreach kind,obj asan fuzzobj,$(BUILD)/$(kind)/userspace/page/page.o): $(wildcard userspace/page/web/*)
