/* The real board-side code, for a test to load and to wire to a simulated plant. */
#include "rigloop_link.h"

static rigloop_board board;
static rigloop_link computer;

void begin(const char *names, const float *safe, uint32_t timeout_ms, void (*sense)(float *),
           void (*drive)(const float *), void (*send)(uint8_t)) {
    const rigloop_board wired = {names, safe, timeout_ms, sense, drive, send};
    board = wired;
    rigloop_begin(&computer, &board);
}

void receive(const uint8_t *bytes, int count, uint32_t now_ms) {
    for (int i = 0; i < count; i++) rigloop_receive(&computer, bytes[i], now_ms);
    rigloop_poll(&computer, now_ms);
}
