# What all of kitlock's compiler drivers share. It has to run in Bash 3.2, which macOS has.

# Weighs a build's own -std flag against TensorFlow's $standard. It sets $own_standard, and may set $dialect and raise $standard.
take_standard() {
  case $1 in *gnu++*) dialect=gnu ;; *) dialect=c ;; esac
  case ${1##*++} in
    98 | 03) own_standard=3 ;;
    0x) own_standard=11 ;;
    1y) own_standard=14 ;;
    1z) own_standard=17 ;;
    2a) own_standard=20 ;;
    2b) own_standard=23 ;;
    [12][0-9]) own_standard=${1##*++} ;;
    *) own_standard=0 ;;
  esac
  # Abseil's types differ before and after C++17, so a later standard is safe only on TensorFlow's side of that.
  if ((own_standard > standard && (standard >= 17 || own_standard < 17))); then standard=$own_standard; fi
}

# Makes the folder $scratch, which goes when the driver ends. Its name is plain, since nvcc hands paths to a shell.
make_scratch() {
  if [[ -z $scratch ]]; then
    scratch=$(mktemp -d /tmp/kitlock.XXXXXX) || exit
    trap 'rm -rf "$scratch"' EXIT
  fi
}
scratch=

# Applies a sed expression to a list of dependencies, if the compiler has written one there.
edit_depfile() {
  local listed
  if [[ -f $2 ]]; then
    listed=$(LC_ALL=C sed -E "$1" <"$2") && printf '%s\n' "$listed" >"$2"
  fi
}

# Keeps the user's variables from overruling the toolchain in nvcc.
prepare_for_nvcc() {
  unset NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS NVCC_CCBIN
  if ((${#host_variables[@]})); then export "${host_variables[@]}"; fi
}
