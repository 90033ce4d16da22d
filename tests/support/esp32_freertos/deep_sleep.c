/* Runs an ESP-IDF example until it sleeps. The file `rtc` holds what outlasts that. */
#include <stdlib.h>

#include EXAMPLE

extern char __start_rtc[], __stop_rtc[];

int esp_sleep_enable_timer_wakeup(uint64_t microseconds) {
    return printf("asleep for %llu us\n", (unsigned long long)microseconds) < 0;
}

void esp_deep_sleep_start(void) {
    exit(!fwrite(__start_rtc, (size_t)(__stop_rtc - __start_rtc), 1, fopen("rtc", "wb")));
}

int main(void) {
    FILE *kept = fopen("rtc", "rb");
    if (kept && !fread(__start_rtc, (size_t)(__stop_rtc - __start_rtc), 1, kept))
        return 1;
    app_main();
    return 1;
}
