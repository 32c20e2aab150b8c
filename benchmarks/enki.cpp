// Enki's e-puck in a corridor, driven by the exported controller in "controller.c".
//
// Usage: enki LENGTH WIDTH TICK, with one trial per input line: x y heading tick_limit.
// Prints "ticks contact exited" for each trial, then the CPU seconds that they took.
// Metres and radians, with the corridor's open end at x = 0; Enki itself counts in centimetres.

#include <enki/PhysicalEngine.h>
#include <enki/robots/e-puck/EPuck.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "controller.c"

const double CM = 100, RUN_OUT = 0.5, PROXIMITY_RANGE = 0.07;

// Debian's Enki keeps a ray's last value once the wall is out of range.
struct Rays : Enki::IRSensor {
    static void clear(Enki::IRSensor &sensor) {
        auto &distances = sensor.*&Rays::rayDists, &values = sensor.*&Rays::rayValues;
        std::fill(distances.begin(), distances.end(), sensor.getRange());
        std::fill(values.begin(), values.end(), 0);
    }
};

int main(int, char **argv) {
    const double length = atof(argv[1]), width = atof(argv[2]), tick = atof(argv[3]);
    const float light[8] = {0}, ground[3] = {1, 1, 1};
    const clock_t start = clock();
    double x, y, heading;
    for (long limit; scanf("%lf %lf %lf %ld", &x, &y, &heading, &limit) == 4;) {
        Enki::World world((length + RUN_OUT) * CM, width * CM);
        auto *robot = new Enki::EPuck;  // the world owns it
        Enki::IRSensor *sensors[] = {
            &robot->infraredSensor0, &robot->infraredSensor1, &robot->infraredSensor2,
            &robot->infraredSensor3, &robot->infraredSensor4, &robot->infraredSensor5,
            &robot->infraredSensor6, &robot->infraredSensor7};
        robot->pos = Enki::Point((x + RUN_OUT) * CM, (y + width / 2) * CM);
        robot->angle = heading;
        world.addObject(robot);
        bn_state state;
        bn_reset(&state);

        long ticks = 0;
        bool contact = false, exited = false;
        for (; ticks < limit && !contact && !exited; ticks++) {
            for (auto *sensor : sensors) Rays::clear(*sensor);
            world.step(tick);
            float proximity[8], wheels[2];
            unsigned char leds;
            for (int i = 0; i < 8; i++) {
                const double distance = sensors[i]->getDist() / CM;
                proximity[i] = distance <= PROXIMITY_RANGE ? distance : INFINITY;
            }
            bn_step(&state, proximity, light, ground, wheels, &leds);
            robot->leftSpeed = wheels[0] * CM;
            robot->rightSpeed = wheels[1] * CM;
            // Enki reports no contact with the world's own walls; it leaves the body against them.
            const double gap = std::min({robot->pos.y, world.h - robot->pos.y, world.w - robot->pos.x});
            contact = gap <= robot->getRadius() + 1e-6;
            exited = robot->pos.x <= RUN_OUT * CM;
        }
        printf("%ld %d %d\n", ticks, contact, exited);
    }
    printf("%f\n", double(clock() - start) / CLOCKS_PER_SEC);
}
