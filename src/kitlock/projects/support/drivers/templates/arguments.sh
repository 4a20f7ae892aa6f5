# Reading a command line of gcc, clang or nvcc.

# Reads the option that starts at $1. It sets $option to one name for all its spellings, $value, and $taken to its number of words.
parse_option() {
  option=other value=$1 taken=1
  case $1 in
    -*) ;;
    *.cc | *.cpp | *.cxx | *.c++ | *.cp | *.C | *.CPP | *.c | *.cu) option=source && return ;;
    *) option=input && return ;;
  esac
  if [[ $tool == nvcc ]]; then parse_nvcc_option "$@" && return; fi
  case $1 in
    -[IDULlox] | -M[FTQ] | -iquote | -isystem | -idirafter | -include | -Xlinker) option=$1 value=$2 taken=2 ;;
    -[IDULlox]*) option=${1:0:2} value=${1:2} ;;
    -MF*) option=-MF value=${1:3} ;;
    -Wp,-MD,* | -Wp,-MMD,*) option=-MF value=${1#-Wp,*,} ;;
    -iquote*) option=-iquote value=${1#-iquote} ;;
    -isystem*) option=-isystem value=${1#-isystem} ;;
    -std=*++* | --std=*++*) option=-std ;;
    -c | -S | -fsyntax-only) option=compile ;;
    -E) option=preprocess ;;
    -M | -MM) option=list ;;
    -shared | --shared | -dynamiclib | -bundle) option=-shared ;;
    -r) option=partial ;;
    -Werror) if [[ $tool != nvcc ]]; then option=-Werror; fi ;;
    -Xassembler | -Xpreprocessor | -Xclang | -imacros | -isysroot | -arch | -undefined | -install_name) taken=2 ;;
  esac
}

# The same for nvcc's own spellings, which take a value after a space or an equals sign. It fails for any other option.
parse_nvcc_option() {
  case ${1%%=*} in
    --compile | -dc | -dw | --device-c | --device-w | -fatbin | --fatbin | -cuda | --cuda) option=compile && return ;;
    -ptx | --ptx | -cubin | --cubin) option=device && return ;;
    --preprocess) option=preprocess && return ;;
    --generate-dependencies | --generate-nonsystem-dependencies) option=list && return ;;
    -dlink | --device-link | -lib | --lib) option=partial && return ;;
    -lineinfo | -link | -lto* | -objtemp | -optix-ir) return ;;
    -I | --include-path) option=-I ;;
    -isystem | --system-include) option=-isystem ;;
    -include | --pre-include) option=-include ;;
    -D | --define-macro) option=-D ;;
    -L | --library-path) option=-L ;;
    -l | --library) option=-l ;;
    -o | --output-file) option=-o ;;
    -x | --x) option=-x ;;
    -MF | --dependency-output) option=-MF ;;
    -std | --std) option=-std ;;
    -ccbin | --compiler-bindir) option=-ccbin ;;
    -Xcompiler | --compiler-options) option=-Xcompiler ;;
    -gencode | --generate-code) option=-gencode ;;
    -arch | --gpu-architecture | -code | --gpu-code) option=-arch ;;
    -optf | --options-file) option=-optf ;;
    -odir | --output-directory | -ldir | -opt-info | -Xptxas | -Xnvlink | -Xcudafe | --linker-options) ;;
    *) return 1 ;;
  esac
  if [[ $1 == *=* ]]; then value=${1#*=}; else value=$2 taken=2; fi
}

# Adds its arguments to $words, with each response file replaced by what it holds. The first is how deep the files nest.
expand_response_files() {
  local depth=$1 file text IFS=$separator
  shift
  while (($#)); do
    file= taken=1
    case $tool:$1 in
      nvcc:-optf* | nvcc:--options-file*) parse_option "$1" "$2" && file=$value ;;
      nvcc:*) ;;
      *:@*) file=${1#@} ;;
    esac
    if [[ -f $file && $depth -lt 20 ]]; then
      shift "$taken"
      text=$(LC_ALL=C awk -f "$home/split.awk" <"$file")
      expand_response_files $((depth + 1)) $text
      had_response_file=1
    else
      words+=("$1")
      shift
    fi
  done
}

# Writes its arguments as a response file for gcc or clang.
write_response_file() {
  local word
  for word; do
    word=${word//\\/\\\\}
    printf '"%s"\n' "${word//\"/\\\"}"
  done
}
