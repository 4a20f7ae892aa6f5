# Finding out what a call does. A call that concerns neither TensorFlow nor CUDA ends here.

# Sets the facts below from a command line.
inspect() {
  while (($#)); do
    parse_option "$1" "$2"
    case $option in
      source) sources+=("$value") ;;
      -x) language=${value#none} ;;
      input)
        if [[ -n $language ]]; then sources+=("$value"); else inputs+=("$value"); fi
        if is_tensorflow_library "$value"; then links_tensorflow=1; fi ;;
      -include) if [[ -f $value ]]; then forced_includes+=("$value"); fi ;;
      -I | -iquote | -isystem)
        include_dirs+=("$value")
        if is_installed_folder "$value" || { [[ $option == -isystem ]] && ! is_projects "$value"; }; then
          search_path+=("X$value")
        else
          search_path+=("I$value")
        fi
        if [[ $value == *cuda* ]]; then names_cuda=1; fi ;;
      -D) own_defines+=("$value") ;;
      -L) library_dirs+=("$value") ;;
      -l)
        libraries+=("$value")
        if is_tensorflow_library "lib${value#:lib}"; then links_tensorflow=1; fi
        if [[ -n $nvcc && $value =~ $gpu_library ]]; then links_cuda=1; fi ;;
      -o) output=$value ;;
      -MF) depfile=$value ;;
      -shared) is_shared=1 ;;
      list) mode=list ;;
      compile | preprocess | device | partial) if [[ $mode != list ]]; then mode=$option; fi ;;
    esac
    shift "$taken" || break
  done
}
sources=() inputs=() forced_includes=() include_dirs=() search_path=() own_defines=() library_dirs=() libraries=()
mode=link language= output= depfile= is_shared= links_tensorflow= links_cuda= names_cuda=

is_tensorflow_library() {
  case ${1##*/} in libtensorflow_framework | libtensorflow_framework.* | _pywrap_tensorflow_internal.*) ;; *) return 1 ;; esac
}

is_projects() { [[ $1 != /* || $1/ == "$project"/* || $1/ == "$PWD"/* ]]; }

# Whether an include folder is TensorFlow's, a toolkit's or the system's, whose headers are neither read nor ported.
is_installed_folder() {
  [[ -e $1/tensorflow/core/framework/op.h || -e $1/cuda_runtime.h || $1 -ef /usr/include ]]
}

# Whether the call is a build system's test of the compiler, or part of a run of some other nvcc.
is_check() {
  case "$PWD/ ${sources[*]} ${inputs[*]} $output ${own_defines[*]}" in
    *CMakeFiles/CMakeTmp/* | *CMakeFiles/CMakeScratch/* | *CMakeFiles/[0-9]*/CompilerId*) ;;
    *" __cmake_determine_cuda "* | *[/\ ]conftest.* | *[/\ ]conftest_[0-9]* | */meson-private/tmp* | *" __NVCC__"* | */tmpxft_*) ;;
    *) ((${#sources[@]} + ${#inputs[@]} == 0)) ;;
  esac
}

# Whether a source shares C++ types with one that uses TensorFlow, and so needs its ABI.
has_companion() {
  local companion source
  while IFS= read -r companion; do
    for source in "${sources[@]}"; do
      if [[ ${source##*/} == "${companion##*/}" && $source -ef $companion ]]; then return; fi
    done
  done <"$home/companions"
  return 1
}

# Sets $uses to "tensorflow", "old-cuda" or nothing, and the two facts about the toolkit's headers.
read_sources() {
  local file is_cuda= paths=()
  for file in "${forced_includes[@]}" "${sources[@]}"; do
    if [[ -f $file ]]; then paths+=("S$file"); fi
  done
  if [[ $tool == nvcc ]]; then is_cuda=1; fi
  if ((${#paths[@]})); then
    uses=$(LC_ALL=C exec awk -f "$home/includes.awk" "$old_cuda" "${nvcc:+$cuda_home/include}" "$is_cuda" \
      "${paths[@]}" "${search_path[@]}" 2>/dev/null)
    if [[ $uses == *:cccl ]]; then uses_cccl=$cccl_standard; fi
    if [[ $uses == *:?* && -n $nvcc && $tool != nvcc ]]; then lacks_toolkit=1; fi
    uses=${uses%:*}
  fi
}

# Whether an object or an archive refers to TensorFlow. Old build files link no library for it.
objects_use_tensorflow() {
  local input folder objects=()
  for input in "${inputs[@]}"; do
    case $input in *.o | *.obj | *.a) objects+=("$input") ;; esac
  done
  for folder in "${library_dirs[@]}"; do
    for input in "${libraries[@]}"; do
      case $input in :*) input=$folder/${input#:} ;; *) input=$folder/lib$input.a ;; esac
      # Installed archives are large, and are no part of an op.
      if [[ $input == *.a && -f $input ]] && is_projects "$folder"; then objects+=("$input"); fi
    done
  done
  ((${#objects[@]})) && LC_ALL=C grep -qsE '_ZN10tensorflow|TF_New(OpDefinition|Kernel)Builder' -- "${objects[@]}"
}

case $tool:$#:$1 in nvcc:1:-*) exec "$nvcc" "$1" ;; esac # A question, such as --version.

set -f
separator=$'\037'
# The real compiler may be a script that looks for its like on PATH, and must not find this one.
PATH=:$PATH:
PATH=${PATH//":$home/bin:"/:}
PATH=${PATH#:}
PATH=${PATH%:}

words=("$@") had_response_file=
case " $*" in *" @"* | *" -optf"* | *" --options-file"*) words=() && expand_response_files 0 "$@" ;; esac
inspect "${words[@]}"

uses= uses_cccl= lacks_toolkit= is_check= is_companion=
if is_check; then
  is_check=1 links_tensorflow= links_cuda= names_cuda=
else
  read_sources
  if [[ $uses != tensorflow ]] && has_companion; then is_companion=1; fi
  if [[ $mode != link ]]; then
    links_tensorflow= links_cuda=
  elif [[ $uses == tensorflow ]] || { [[ -n $is_shared && -z $links_tensorflow ]] && objects_use_tensorflow; }; then
    links_tensorflow=1
  fi
fi

case $tool in
  cc) program=("${cc[@]}") ;;
  cxx) program=("${cxx[@]}") ;;
  nvcc) program=("$nvcc" -ccbin "$host_compiler") && prepare_for_nvcc ;;
esac
if [[ $tool != nvcc && -z $uses$lacks_toolkit$is_companion$links_tensorflow$links_cuda$names_cuda ]]; then
  exec "${program[@]}" "$@"
fi
