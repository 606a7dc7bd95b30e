// A rig for rigloop's task: $task.
//
// Write sense() and drive() for your wiring. The computer is then in command, over the serial port.
// To run with no computer, add a policy to this folder, and hold pin 7 to ground:
//     rigloop export POLICY -o policy.h

#define RIGLOOP_READINGS $reading_count
#define RIGLOOP_COMMANDS $command_count
#include "rigloop_link.h"

const float SAFE[] = $safe;
const uint32_t TIMEOUT_MS = $timeout_ms;
// Wire only a switch to ALONE_PIN, for it starts the motor. Pins 2 and 3 are left for an encoder.
const uint8_t PWM_PIN = 9, DIRECTION_PIN = 8, ALONE_PIN = 7;

// An example, which gives each analog pin as -1 to 1. Give NAN if a sensor has failed.
void sense(float *readings) {
$sense
}

// An example, for one motor behind a driver with a PWM input and a direction input.
void drive(const float *command) {
$drive
  const float share = command[0] / $largest;
  digitalWrite(DIRECTION_PIN, share < 0 ? HIGH : LOW);
  analogWrite(PWM_PIN, (int)(fabs(share) * 255));
}

void send(uint8_t byte) { Serial.write(byte); }

const rigloop_board BOARD = {"$names", SAFE, TIMEOUT_MS, sense, drive, send};
rigloop_link computer;

#if __has_include("policy.h")
#include "policy.h"
static_assert(policy_READING_SIZE <= RIGLOOP_READINGS && policy_COMMAND_SIZE == RIGLOOP_COMMANDS,
              "policy.h is for another task");

void run_alone() {
  float readings[RIGLOOP_READINGS], command[RIGLOOP_COMMANDS];
  policy_state state;
  policy_reset(&state);
  uint32_t due = micros();
  while (digitalRead(ALONE_PIN) == LOW) {
    if ((int32_t)(micros() - due) < 0) continue;
    due += (uint32_t)(policy_PERIOD * 1e6f + 0.5f);
    for (float &reading : readings) reading = NAN;
    sense(readings);
    policy_act(&state, readings, command);
    drive(command);
  }
  while (Serial.available()) Serial.read();  // These commands are stale.
  rigloop_begin(&computer, &BOARD);
}
#endif

void setup() {
  pinMode(PWM_PIN, OUTPUT);
  pinMode(DIRECTION_PIN, OUTPUT);
  pinMode(ALONE_PIN, INPUT_PULLUP);
  Serial.begin($baud);
  rigloop_begin(&computer, &BOARD);
}

void loop() {
  while (Serial.available()) rigloop_receive(&computer, Serial.read(), millis());
  rigloop_poll(&computer, millis());
#if __has_include("policy.h")
  if (digitalRead(ALONE_PIN) == LOW) run_alone();
#endif
}
