# shellcheck shell=bash
# A real notification service, with the display and the bus that it needs, for the tests of desktop notifications.
apt_install dunst xvfb dbus-daemon
