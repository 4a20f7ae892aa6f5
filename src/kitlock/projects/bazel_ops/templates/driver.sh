# Bazel's compiler and linker. It imposes TensorFlow's C++ standard and ABI, and gives CUDA sources to nvcc.
set -eo pipefail

case " $* " in
  *" -c "* | *" -E "* | *" -S "*) ;;
  *) exec "${cxx[@]}" "$@" "${link_flags[@]}" ;;
esac

flags=("${always[@]}") nvcc_flags=() dialect=c source= output= depfile= is_cuda= c_standard= mode=-c
while (($#)); do
  case $1 in
    -c | -E | -S) mode=$1 ;;
    -o) output=$2 && shift ;;
    -MF) depfile=$2 && shift ;;
    -MD | -frandom-seed=*) ;;
    -std=*++* | --std=*++*) take_standard "$1" ;;
    -std=*) c_standard=$1 ;;
    -[DU]_GLIBCXX_USE_CXX11_ABI*) ;;
    "-x cuda" | -xcuda) is_cuda=1 ;;
    -x) if [[ $2 == cuda ]]; then is_cuda=1; else flags+=("$1" "$2"); fi && shift ;;
    -nvcc_options=relaxed-constexpr | --cuda-* | --no-cuda-* | -fcuda-* | -Xcuda-*) ;;
    -nvcc_options) set -- "$1" "$1=$2" "${@:3}" ;;
    -Xcompiler) ;;
    --expt-* | --extended-lambda | --use_fast_math | --ftz=* | -lineinfo) nvcc_flags+=("$1") ;;
    -nvcc_options=*) nvcc_flags+=("--${1#*=}") ;;
    -[DUI] | -iquote | -isystem | -include | -Xclang | -Xassembler) flags+=("$1" "$2") && shift ;;
    -*) flags+=("$1") ;;
    *.c | *.cc | *.cpp | *.cxx | *.c++ | *.C | *.cu | *.S | *.s | *.h | *.m | *.mm) source=$1 ;;
    *) flags+=("$1") ;;
  esac
  shift
done
case $source in *.cu | *.cu.cc | *.cu.cpp) is_cuda=1 ;; esac

# What is included by an absolute path belongs to the toolchain, whose identity is in this script.
# Bazel would call it an undeclared inclusion.
keep_only_the_workspaces_headers() { edit_depfile 's#(^| )/([^ \\]|\\.)*##g' "$depfile"; }

if [[ -z $is_cuda || -z $nvcc ]]; then
  case $source in
    *.c | *.S | *.s | *.m) compiler=("${cc[@]}" ${c_standard:+"$c_standard"}) ;;
    *) compiler=("${cxx[@]}" "-std=$dialect++$standard" -x c++) ;;
  esac
  "${compiler[@]}" "${defines[@]}" "${flags[@]}" "${includes[@]}" ${depfile:+-MD -MF "$depfile"} \
    "$mode" ${source:+"$source"} ${output:+-o "$output"}
  keep_only_the_workspaces_headers
  exit
fi

# nvcc splits its arguments at commas and then hands them to a shell, so only plain text may reach it.
make_scratch
export TMPDIR=$scratch
prepare_for_nvcc
awkward='[^[:alnum:]_+=./~@-]' links=0
plain() {
  result=$1
  if [[ $1 =~ $awkward ]]; then
    result=$scratch/$((++links))
    case $1 in /*) ln -s "$1" "$result" ;; *) ln -s "$PWD/$1" "$result" ;; esac
  fi
}
plain_program() { plain "${1%/*}/.." && result=$result/$(basename "${1%/*}")/${1##*/}; }
: >"$scratch/defines.h"
set -- "${defines[@]}" "${flags[@]}" "${includes[@]}"
while (($#)); do
  case $1 in -[DUI]) set -- "$1$2" "${@:3}" ;; esac
  case $1 in
    -iquote) plain "$2" && nvcc_flags+=(-I "$result") && shift ;;
    -isystem | -include) plain "$2" && nvcc_flags+=("$1" "$result") && shift ;;
    -I*) plain "${1#-I}" && nvcc_flags+=(-I "$result") ;;
    -D*=*)
      if [[ $1 =~ $awkward ]]; then
        name=${1%%=*}
        printf '#undef %s\n#define %s %s\n' "${name#-D}" "${name#-D}" "${1#*=}" >>"$scratch/defines.h"
      else
        nvcc_flags+=("$1")
      fi ;;
    -U*) nvcc_flags+=("$1") && if grep -q "^#define ${1#-U} " "$scratch/defines.h"; then
      echo "#undef ${1#-U}" >>"$scratch/defines.h"
    fi ;;
    -D* | -O[0-3] | -g) nvcc_flags+=("$1") ;;
    *) nvcc_flags+=(-Xcompiler "$(printf %q "$1" | sed 's/\\,/,/g; s/[\\,]/\\&/g')") ;;
  esac
  shift
done
# It quotes its input's real path badly too, but not that of a forced include.
input=("$source")
if [[ $(cd "$(dirname "$source")" && pwd -P)/$source == *[\$\`\"\\]* ]]; then
  plain "$source" && input=(-include "$result" /dev/null)
fi
plain_program "$host_compiler" && nvcc_flags+=(-ccbin "$result")
plain_program "$nvcc"
command=("$result" "-std=c++$standard" --expt-relaxed-constexpr -x cu -include "$scratch/defines.h" "${nvcc_flags[@]}")
if [[ -n $depfile && -z $nvcc_lists_headers ]]; then
  "${command[@]}" -M "${input[@]}" -o "$depfile"
elif [[ -n $depfile ]]; then
  command+=(-MD -MF "$depfile")
fi
"${command[@]}" "${architectures[@]}" "$mode" "${input[@]}" -o "$output"
keep_only_the_workspaces_headers
