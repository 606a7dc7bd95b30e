/* The board's side of rigloop's serial link. C99 or C++, no heap.
 * docs/reference/wire.md has the frames.
 *
 * Define RIGLOOP_READINGS and RIGLOOP_COMMANDS, include this file, and fill in a rigloop_board.
 * Call rigloop_begin once, rigloop_receive for each byte that arrives, and rigloop_poll as often
 * as you can. Call all three from the main loop, not from an interrupt.
 *
 * The board has no tick of its own. It measures when it is asked, so a reading is never older than
 * its journey. Its clock serves only the timeout.
 *
 * After a start or a timeout, it obeys no command until it has been sent the safe one. So commands
 * that were held up on the way, or were meant for the board before it restarted, move nothing.
 * Every reading says whether the board has restarted since it was last asked to describe itself.
 */
#ifndef RIGLOOP_LINK_H
#define RIGLOOP_LINK_H

#include <stdint.h>
#include <string.h>

#if !defined(RIGLOOP_READINGS) || !defined(RIGLOOP_COMMANDS)
#error "Define how many numbers are measured and commanded: RIGLOOP_READINGS and RIGLOOP_COMMANDS."
#endif

typedef struct {
    const char *names;   /* of the readings, with commas between: "angle,angle_rate" */
    const float *safe;   /* the safe command */
    uint32_t timeout_ms; /* after this long with no sound frame, the safe command applies */
    void (*sense)(float *readings); /* one that is left unset, or is NAN, counts as missing */
    void (*drive)(const float *command);
    void (*send)(uint8_t byte);
} rigloop_board;

enum {
    RIGLOOP_VERSION = 2,
    RIGLOOP_END = 0xC0, /* SLIP, as in RFC 1055 */
    RIGLOOP_ESC = 0xDB,
    RIGLOOP_ESC_END = 0xDC,
    RIGLOOP_ESC_ESC = 0xDD,
    RIGLOOP_HEAD = 3,                 /* kind and tick */
    RIGLOOP_BARE = RIGLOOP_HEAD + 4,  /* with the checksum */
    RIGLOOP_FULL = RIGLOOP_BARE + 4 * RIGLOOP_COMMANDS
};

typedef struct {
    const rigloop_board *board;
    float command[RIGLOOP_COMMANDS]; /* in force now */
    uint32_t heard_ms, crc;
    uint16_t length;
    uint8_t linked;    /* 1 while the computer is in command */
    uint8_t restarted; /* 1 from a start until the computer asks for the description */
    uint8_t escaped;
    uint8_t frame[RIGLOOP_FULL];
} rigloop_link;

/* Sending. */

static inline uint32_t rigloop_crc(uint32_t crc, uint8_t byte) {
    crc ^= byte;
    for (uint8_t bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >> 1) ^ 0xEDB88320u : crc >> 1;
    return crc;
}

/* Sends the lowest `count` bytes of a number, lowest first. */
static inline void rigloop_put(rigloop_link *link, uint32_t number, uint8_t count) {
    for (; count; count--, number >>= 8) {
        uint8_t byte = (uint8_t)number;
        link->crc = rigloop_crc(link->crc, byte);
        if (byte == RIGLOOP_END || byte == RIGLOOP_ESC) {
            link->board->send(RIGLOOP_ESC);
            byte = byte == RIGLOOP_END ? RIGLOOP_ESC_END : RIGLOOP_ESC_ESC;
        }
        link->board->send(byte);
    }
}

static inline void rigloop_put_floats(rigloop_link *link, const float *numbers, uint8_t count) {
    for (uint8_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, numbers + i, 4);
        rigloop_put(link, bits, 4);
    }
}

static inline void rigloop_open_frame(rigloop_link *link, uint8_t kind, uint32_t tick) {
    link->board->send(RIGLOOP_END); /* Ends whatever noise came before. */
    link->crc = 0xFFFFFFFFu;
    rigloop_put(link, kind, 1);
    rigloop_put(link, tick, 2);
}

static inline void rigloop_close_frame(rigloop_link *link) {
    rigloop_put(link, ~link->crc, 4);
    link->board->send(RIGLOOP_END);
}

static inline void rigloop_describe(rigloop_link *link, uint32_t tick) {
    rigloop_open_frame(link, 'B', tick);
    rigloop_put(link, RIGLOOP_VERSION, 1);
    rigloop_put(link, RIGLOOP_READINGS, 1);
    rigloop_put(link, RIGLOOP_COMMANDS, 1);
    rigloop_put(link, link->board->timeout_ms, 4);
    rigloop_put_floats(link, link->board->safe, RIGLOOP_COMMANDS);
    for (const char *c = link->board->names; *c; c++) rigloop_put(link, (uint8_t)*c, 1);
    rigloop_close_frame(link);
}

static inline void rigloop_report(rigloop_link *link, uint32_t tick, const float *was_in_force) {
    float readings[RIGLOOP_READINGS];
    memset(readings, 0xFF, sizeof readings); /* NaN */
    link->board->sense(readings);
    rigloop_open_frame(link, 'S', tick);
    rigloop_put_floats(link, was_in_force, RIGLOOP_COMMANDS);
    rigloop_put_floats(link, readings, RIGLOOP_READINGS);
    rigloop_put(link, link->restarted, 1);
    rigloop_close_frame(link);
}

/* Receiving. */

static inline uint32_t rigloop_get(const uint8_t *bytes, uint8_t count) {
    uint32_t number = 0;
    while (count--) number = number << 8 | bytes[count];
    return number;
}

static inline void rigloop_make_safe(rigloop_link *link) {
    link->linked = 0;
    memcpy(link->command, link->board->safe, sizeof link->command);
    link->board->drive(link->command);
}

static inline void rigloop_obey(rigloop_link *link, uint32_t now_ms) {
    const uint8_t kind = link->frame[0];
    const uint32_t tick = rigloop_get(link->frame + 1, 2);
    uint32_t crc = 0xFFFFFFFFu;
    for (uint16_t i = 0; i + 4 < link->length; i++) crc = rigloop_crc(crc, link->frame[i]);
    if (~crc != rigloop_get(link->frame + link->length - 4, 4)) return;

    if (kind == '?') {
        link->restarted = 0;
        rigloop_make_safe(link);
        rigloop_describe(link, tick);
    } else if ((kind == 'C' || kind == 'R') && link->length == RIGLOOP_FULL) {
        float was_in_force[RIGLOOP_COMMANDS], asked[RIGLOOP_COMMANDS];
        uint8_t safe = 1;
        memcpy(was_in_force, link->command, sizeof was_in_force);
        for (uint8_t i = 0; i < RIGLOOP_COMMANDS; i++) {
            const uint32_t bits = rigloop_get(link->frame + RIGLOOP_HEAD + 4 * i, 4);
            memcpy(asked + i, &bits, 4);
            if (asked[i] != link->board->safe[i]) safe = 0;
        }
        if (link->linked || safe) {
            memcpy(link->command, asked, sizeof asked);
            link->linked = 1;
            link->heard_ms = now_ms;
            link->board->drive(link->command);
        }
        if (kind == 'R') rigloop_report(link, tick, was_in_force);
    }
}

/* What a program calls. `now_ms` may wrap around. */

/* Applies the safe command, and tells the computer that the board has started. */
static inline void rigloop_begin(rigloop_link *link, const rigloop_board *board) {
    memset(link, 0, sizeof *link);
    link->board = board;
    link->restarted = 1;
    rigloop_make_safe(link);
    rigloop_describe(link, 0);
}

static inline void rigloop_poll(rigloop_link *link, uint32_t now_ms) {
    if (link->linked && now_ms - link->heard_ms >= link->board->timeout_ms) rigloop_make_safe(link);
}

static inline void rigloop_receive(rigloop_link *link, uint8_t byte, uint32_t now_ms) {
    rigloop_poll(link, now_ms); /* A flood of noise must not put off the timeout. */
    if (byte == RIGLOOP_END) {
        if (link->length >= RIGLOOP_BARE && link->length <= RIGLOOP_FULL)
            rigloop_obey(link, now_ms);
        link->length = 0;
    } else if (byte != RIGLOOP_ESC && link->length <= RIGLOOP_FULL) {
        uint8_t meant = byte;
        if (link->escaped && byte == RIGLOOP_ESC_END) meant = RIGLOOP_END;
        if (link->escaped && byte == RIGLOOP_ESC_ESC) meant = RIGLOOP_ESC;
        if (link->length < RIGLOOP_FULL) link->frame[link->length] = meant;
        link->length++; /* It stops at one past full, which marks the frame as too long. */
    }
    link->escaped = byte == RIGLOOP_ESC;
}

#endif
