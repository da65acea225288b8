# shellcheck shell=bash
# Shared by the scripts in this folder, which source it from the repository's root.

# make_venv FOLDER REQUIREMENT...: a virtual environment, with those packages.
make_venv() {
    local folder=$1
    shift
    [[ -x $folder/bin/pip ]] || "${PYTHON:-python3}" -m venv "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# build_wheel VENV [MATURIN_OPTION...]: prints the wheel's path. VENV has maturin.
# Without options, the wheel is for this machine only.
build_wheel() {
    local maturin=$1/bin/maturin out=${CARGO_TARGET_DIR:-target}/wheel
    shift
    rm -rf "$out"
    "$maturin" build --quiet --locked --out "$out" "${@:---compatibility=linux}" >&2 &&
        echo "$out"/*.whl
}

# install_wheel VENV WHEEL
install_wheel() {
    "$1/bin/pip" install --quiet --disable-pip-version-check --force-reinstall --no-deps "$2"
}
