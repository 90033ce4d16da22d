#include "frames.h"
#include "platform.h"

void report_crash(uint32_t cause, uint32_t pc, uint32_t address, uint32_t caller, uint32_t core) {
    /* For a plain terminal. The newline also ends a frame that was being sent. */
    print_text("\r\ncrash: cause ");
    print_number(cause, 10, 1);
    print_text(" at 0x");
    print_number(pc, 16, 8);
    print_text("\r\n");
    uint32_t report[] = {cause, pc, address, caller, core};
    frame_begin(NOTICE_CRASH, 0);
    frame_bytes(report, sizeof report);
    frame_end();
}
