/* An ATmega328P at 16 MHz, emulated by simavr, for Python to load. */
#include <simavr/avr_adc.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>

static avr_t *avr;
static void (*heard)(uint8_t);
int lowest_stack;

static void pass_on(avr_irq_t *irq, uint32_t byte, void *unused) { heard((uint8_t)byte); }

static void keep_quiet(avr_t *chip, const int level, const char *format, va_list values) {}

uint8_t *power_on(const char *elf, void (*listener)(uint8_t)) {
    elf_firmware_t firmware = {0};
    uint32_t no_echo_or_sleep = 0;
    avr_global_logger_set(keep_quiet);
    elf_read_firmware(elf, &firmware);
    avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    avr_load_firmware(avr, &firmware);
    avr->frequency = 16000000;
    avr->vcc = avr->avcc = avr->aref = 5000;
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_echo_or_sleep);
    avr_irq_t *output = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT);
    avr_irq_register_notify(output, pass_on, 0);
    heard = listener;
    lowest_stack = avr->ramend;
    return avr->data;
}

/* Runs for so many cycles, or until the byte at `address`, if there is one, is 0. */
long run(long cycles, int address) {
    const avr_cycle_count_t began = avr->cycle;
    while (avr->cycle - began < cycles && (!address || avr->data[address])) {
        if (avr_run(avr) != cpu_Running) return -1;
        /* The pointer is set a byte at a time, so it is believed only at a push. */
        const int pushing = (avr->flash[avr->pc + 1] & 0xFE) == 0x92 &&
                            avr->flash[avr->pc] % 16 == 15;
        const int stack = (avr->data[R_SPL] | avr->data[R_SPH] << 8) - 1;
        if (pushing && stack < lowest_stack) lowest_stack = stack;
    }
    return avr->cycle - began;
}

void send(int byte) {
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_INPUT), byte);
}

void set_analog(int pin, int millivolts) {
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0 + pin), millivolts);
}

void set_digital(int pin, int level) {
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('D'), pin), level);
}

/* Holds a pin low against its pull-up, as a closed switch does. */
void ground(int pin) {
    avr_ioport_external_t held = {.name = 'D', .mask = 1 << pin, .value = 0};
    avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL('D'), &held);
}
