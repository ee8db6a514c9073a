# shellcheck shell=bash
# The Windows build of Python under Wine, with our dependencies in a virtual environment. .ci/wine runs tests in it.
apt_install wine wine64 gcc-mingw-w64-x86-64-win32
export TESTS_WINE=/opt/mcp-audit-tests/wine
conda_install "$TESTS_WINE/python" --platform win-64 python=3.11
# Unlike pip, uv can work out the dependencies of another system.
conda_install "$TESTS_WINE/uv" uv
# Wine refuses a folder that belongs to another user.
[ -O "$TESTS_WINE" ] || as_root chown -R "$(id -u)" "$TESTS_WINE"
.ci/wine --setup
