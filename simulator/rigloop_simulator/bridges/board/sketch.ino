// A rig for rigloop's task: $task.
//
// Name your pins, and fit sense() and drive() to your wiring. The computer is then in command.
// To run with no computer, add a policy to this folder, and hold ALONE_PIN to ground:
//     rigloop export POLICY -o policy.h

#define RIGLOOP_READINGS $reading_count
#define RIGLOOP_COMMANDS $command_count
#include "rigloop_link.h"

const float SAFE[] = $safe;
const uint32_t TIMEOUT_MS = $timeout_ms;

// No pin is touched until you name it: one that is free on an Uno is the flash of an ESP32.
const int UNWIRED = -1;
const int SENSOR_PINS[RIGLOOP_READINGS] = $sensor_pins;
const int PWM_PIN = UNWIRED, DIRECTION_PIN = UNWIRED;
const int ALONE_PIN = UNWIRED;  // Wire only a switch to it, for it starts the motor.

float analog(int pin) { return pin == UNWIRED ? NAN : (analogRead(pin) - 512) / 512.0f; }

// An example, which gives each 10-bit analog pin as -1 to 1. Give NAN if a sensor has failed.
void sense(float *readings) {
$sense
}

// An example, for one motor behind a driver with a PWM input and a direction input.
void drive(const float *command) {
$drive
  const float share = command[0] / $largest;
  if (DIRECTION_PIN != UNWIRED) digitalWrite(DIRECTION_PIN, share < 0 ? HIGH : LOW);
  if (PWM_PIN != UNWIRED) analogWrite(PWM_PIN, (int)(fabs(share) * 255));
}

void send(uint8_t byte) { Serial.write(byte); }

const rigloop_board BOARD = {"$names", SAFE, TIMEOUT_MS, sense, drive, send};
rigloop_link computer;

#if __has_include("policy.h")
#include "policy.h"
static_assert(policy_READING_SIZE <= RIGLOOP_READINGS && policy_COMMAND_SIZE == RIGLOOP_COMMANDS,
              "policy.h is for another task");
$references
void run_alone() {
  float readings[RIGLOOP_READINGS], command[RIGLOOP_COMMANDS];
  static policy_state state;
  policy_reset(&state);
  uint32_t due = micros();
  while (digitalRead(ALONE_PIN) == LOW) {
    if ((int32_t)(micros() - due) < 0) continue;
    due += (uint32_t)(policy_PERIOD * 1e6f + 0.5f);
    for (float &reading : readings) reading = NAN;
    sense(readings);
    $act
    drive(command);
  }
  while (Serial.available()) Serial.read();  // These commands are stale.
  rigloop_begin(&computer, &BOARD);
}
#endif

void setup() {
  if (PWM_PIN != UNWIRED) pinMode(PWM_PIN, OUTPUT);
  if (DIRECTION_PIN != UNWIRED) pinMode(DIRECTION_PIN, OUTPUT);
  if (ALONE_PIN != UNWIRED) pinMode(ALONE_PIN, INPUT_PULLUP);
  Serial.begin($baud);
  rigloop_begin(&computer, &BOARD);
}

void loop() {
  while (Serial.available()) rigloop_receive(&computer, Serial.read(), millis());
  rigloop_poll(&computer, millis());
#if __has_include("policy.h")
  // A switch that was left closed must not start the motor at power-on, or after a brown-out.
  static bool was_open = false;
  if (ALONE_PIN == UNWIRED) return;
  if (digitalRead(ALONE_PIN) == HIGH) was_open = true;
  else if (was_open) run_alone();
#endif
}
