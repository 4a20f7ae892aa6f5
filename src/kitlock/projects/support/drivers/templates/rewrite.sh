# Changing a call that concerns TensorFlow or CUDA, and running it.

# Adds a record to the journal that kitlock reads afterwards: its type, the file that it is about, and a text.
record() {
  local file=$2
  if [[ -n $KITLOCK_JOURNAL && -w $KITLOCK_JOURNAL ]]; then
    if [[ $file != /* ]]; then file=$PWD/$file; fi
    printf '%s\037%s\037%s\0' "$1" "$file" "$3" >>"$KITLOCK_JOURNAL"
  fi
}

changed() { record change "${sources[0]:-${output:-a.out}}" "$1"; }
changed_link() { record change "${output:-a.out}" "$1"; }

# Writes ported copies of the sources if they need any. $copies then has pairs of an original file or folder and its copy.
port_sources() {
  local folder folders=() IFS=$separator text
  for folder in "${include_dirs[@]}"; do
    if ! is_installed_folder "$folder"; then folders+=("$folder"); fi
  done
  make_scratch
  text=$("${porter[@]}" "$scratch/ported" "${forced_includes[@]/#/S}" "${sources[@]/#/S}" "${folders[@]/#/I}" \
    "${own_defines[@]/#/D}" "${kept_archs[@]/#/A}") || exit
  copies=($text)
}

# Sets $copy to the ported copy of a file or a folder, or fails if it has none.
find_copy() {
  local i
  for ((i = 0; i < ${#copies[@]}; i += 2)); do
    if [[ ${copies[i]} == "$1" ]]; then copy=${copies[i + 1]} && return; fi
  done
  return 1
}

# Sorts nvcc's architecture options into those that it knows and those that it lacks.
read_architectures() {
  local rest name='(sm|compute|lto)_([0-9]+)'
  while (($#)); do
    parse_option "$1" "$2"
    if [[ $option == -gencode || $option == -arch ]]; then
      names_archs=1 rest=$value
      while [[ $rest =~ $name ]]; do
        rest=${rest#*"${BASH_REMATCH[0]}"}
        if [[ -z $known_archs || " $known_archs " == *" ${BASH_REMATCH[2]} "* ]]; then
          kept_archs+=("${BASH_REMATCH[2]}")
          continue
        fi
        if [[ " $lacking_archs " != *" sm_${BASH_REMATCH[2]} "* ]]; then lacking_archs+=" sm_${BASH_REMATCH[2]}"; fi
        # -arch and -code go together.
        if [[ $option == -arch ]]; then drops_arch=1; else dropped_gencodes+="$separator$value$separator"; fi
      done
    fi
    shift "$taken" || break
  done
}

add_architectures() {
  if [[ -z $lacking_archs && (-n $names_archs || -n $is_check) ]]; then return; fi
  case $mode in
    preprocess | list | device)
      # These make one file, and so take one architecture.
      if [[ -z $lacking_archs ]]; then return; fi
      if ((${#kept_archs[@]} == 0)); then ending+=("-arch=$first_arch"); fi ;;
    *) ending+=("${architectures[@]}") ;;
  esac
  if [[ -n $is_check ]]; then
    return
  elif [[ -n $lacking_archs ]]; then
    changed "replaced${lacking_archs}, which this nvcc lacks, with $arch_names"
  else
    changed "added the architectures $arch_names"
  fi
}

# The author has not seen the warnings of this compiler, of these headers, or of the asserts that NDEBUG empties.
drop_werror() { changed "left out -Werror"; }

# Takes the standard, the ABI and -Werror out of the options that nvcc passes on to the host compiler.
filter_host_options() {
  local imposed='(^|[ ,"])(-D ?_GLIBCXX_USE_CXX11_ABI=([01])|--?std=(c|gnu)\+\+[0-9a-z]+)'
  local werror='^(.*[ ,"])?-Werror([ ,"].*)?$'
  if [[ $uses == tensorflow && $value =~ $werror ]]; then value=${BASH_REMATCH[1]}${BASH_REMATCH[2]} && drop_werror; fi
  while [[ $value =~ $imposed ]]; do
    own_abi=${BASH_REMATCH[3]:-$own_abi}
    value=${value/"${BASH_REMATCH[2]}"/}
  done
  if [[ $value == *[!\ ,\"]* ]]; then kept+=(-Xcompiler "$value"); fi
}

# Whether a folder is, or was on the author's machine, that of another toolkit. $2 is a file that each has there.
is_other_toolkits() {
  if [[ -z $nvcc || -n $is_check ]]; then
    return 1
  elif [[ -d $1 ]]; then
    [[ -e $1/$2 && ! $1/$2 -ef $3/$2 ]]
  else
    [[ $1 =~ /cuda[^/]*/+(targets/[^/]*/)?(include|lib|lib64)/*$ ]]
  fi
}

# Whether an include folder has another copy of TensorFlow, or of a library that TensorFlow's headers bring along.
hides_tensorflows_headers() {
  local header own
  for own in "${includes[@]}"; do
    if [[ $1 -ef $own ]]; then return 1; fi
  done
  for header in tensorflow/core/framework/op.h Eigen/Core absl/base/config.h google/protobuf/message.h; do
    if [[ -e $1/$header && -e $tensorflow_include/$header && ! $1/$header -ef $tensorflow_include/$header ]]; then return; fi
  done
  return 1
}

rewrite_include_dir() {
  if find_copy "$value"; then kept+=("$option" "$copy"); fi
  if [[ $value -ef $tensorflow_include ]]; then has_headers=1; fi
  if is_other_toolkits "$value" cuda_runtime.h "$cuda_home/include"; then
    kept+=("$option" "$cuda_home/include")
    changed "put the chosen toolkit's headers before $value"
  elif [[ $uses == tensorflow ]] && hides_tensorflows_headers "$value"; then
    if [[ ! $value -ef /usr/include ]]; then ending+=(-isystem "$value"); fi
    changed "put TensorFlow's headers before $value"
    return
  fi
  kept+=("$@")
}

# Whether the linker will find the GPU driver's library, or a stub for it. A toolkit from pip has none.
has_driver_library() {
  local folder
  for folder in "${library_dirs[@]}" "$cuda_home"/lib64{,/stubs}; do
    if [[ -e $folder/libcuda.so || -e $folder/libcuda.dylib ]]; then return; fi
  done
  [[ $("${cxx[@]}" -print-file-name=libcuda.so) == /* ]]
}

rewrite_library() {
  local name=${value#:lib}
  if [[ -z $links_tensorflow ]]; then
    kept+=("$@")
  elif [[ $option == -l && $name == cudart && (-z $nvcc || -n $has_static_runtime) ]]; then
    if [[ -z $nvcc ]]; then changed_link "left out -lcudart in a CPU build"; else changed_link "linked the CUDA runtime statically"; fi
  elif [[ $option == -l && $name == cuda ]] && ! has_driver_library; then
    # Most ops name it without using it. One that does use it then fails to load, with the symbol's name.
    changed_link "left out -lcuda, which neither the toolkit nor the system has"
  elif [[ $option == -l && $name == tensorflow_cc && -n $cc_library ]]; then
    kept+=("$cc_library")
  elif [[ $option == -l && $name == tensorflow_framework* || $option == input && ${value##*/} == libtensorflow_framework.* ]]; then
    # The right one is added at the end, where a linker that drops unused libraries needs it.
    if [[ -l$value == "$framework_flag" || $value -ef $framework ]]; then has_library=1; fi
  else
    kept+=("$@")
  fi
}

# Copies the build's own arguments to $kept, without those that are imposed.
rewrite() {
  while (($#)); do
    parse_option "$1" "$2"
    # After -x, a source may have any suffix.
    if [[ $option == input ]] && find_copy "$value"; then option=source; fi
    case $option in
      source | -include)
        if ! find_copy "$value"; then
          kept+=("${@:1:taken}")
        elif [[ $option == source ]]; then
          kept+=("$copy")
          # For an include whose name only a macro gives.
          if [[ $value == */* ]]; then ending+=(-isystem "${value%/*}/"); else ending+=(-isystem .); fi
        else
          kept+=(-include "$copy")
        fi ;;
      -I | -iquote | -isystem) rewrite_include_dir "${@:1:taken}" ;;
      -std)
        if [[ -z $imposes_standard$uses_cccl ]]; then
          kept+=("${@:1:taken}")
        else
          take_standard "$value"
          own_standard_flag=-std=${value##*=}
        fi ;;
      -D | -U)
        if [[ -n $imposes_abi && $value == _GLIBCXX_USE_CXX11_ABI* ]]; then own_abi=${value#*=}; else kept+=("${@:1:taken}"); fi ;;
      -Werror) if [[ $uses == tensorflow ]]; then drop_werror; else kept+=("$1"); fi ;;
      -Xcompiler) if [[ -n $imposes_abi ]]; then filter_host_options; else kept+=("${@:1:taken}"); fi ;;
      -ccbin) case $value in "$home"/bin* | g++ | gcc | cc | c++ | "$host_compiler") ;; *) other_host=$value ;; esac ;;
      -gencode) if [[ $dropped_gencodes != *"$separator$value$separator"* ]]; then kept+=("${@:1:taken}"); fi ;;
      -arch) if [[ -z $drops_arch ]]; then kept+=("${@:1:taken}"); fi ;;
      -l | input) rewrite_library "${@:1:taken}" ;;
      -L)
        if [[ -n $links_cuda ]] && is_other_toolkits "$value" libcudart.so "$cuda_home/lib64"; then
          changed_link "put the chosen toolkit's libraries before $value"
        fi
        kept+=("${@:1:taken}") ;;
      *) kept+=("${@:1:taken}") ;;
    esac
    shift "$taken" || break
  done
}

impose_standard() {
  if [[ $tool == nvcc ]]; then dialect=c; fi
  leading+=("-std=$dialect++$standard")
  if [[ -z $own_standard ]]; then
    changed "added -std=$dialect++$standard"
  elif ((own_standard != standard)); then
    changed "replaced the C++ standard $(printf %02d "$own_standard") with $standard"
  fi
}

# A source that uses Thrust or CUB keeps its standard if they accept it.
serve_cccl() {
  if ((${own_standard:-0} > 0 && own_standard < cccl_standard)); then
    standard=$cccl_standard && impose_standard
  elif [[ -n $own_standard ]]; then
    leading+=("$own_standard_flag")
  fi
}

# nvcc knows where its headers are, but the host compiler does not. The author's may have had them in /usr/include.
supply_toolkits_headers() {
  if [[ -d $cuda_home/include/cccl ]]; then ending+=(-isystem "$cuda_home/include/cccl"); fi
  ending+=(-isystem "$cuda_home/include")
  changed "added the toolkit's headers"
}

impose_abi() {
  if [[ $tool != nvcc || $abi_flag == -D* ]]; then leading+=("$abi_flag"); fi
  if [[ -n $own_abi && $abi_flag != *=$own_abi ]]; then
    changed "replaced -D_GLIBCXX_USE_CXX11_ABI=$own_abi with $abi_flag"
  elif [[ -z $own_abi && $abi_flag != *=1 ]]; then
    changed "added $abi_flag"
  fi
}

supply_headers() {
  local define added=
  for define in "${defines[@]}"; do
    define=${define#-D}
    if [[ $define != _GLIBCXX_USE_CXX11_ABI=* && " ${own_defines[*]} " != *" ${define%%=*}"[\ =]* ]]; then
      leading+=("-D$define") added+=" -D$define"
    fi
  done
  if [[ $tool == nvcc && " ${words[*]} " != *"-expt-relaxed-constexpr "* ]]; then
    leading+=(--expt-relaxed-constexpr) added+=" --expt-relaxed-constexpr"
  fi
  leading+=("${includes[@]}")
  if [[ -n $added ]]; then changed "added$added"; fi
  if [[ -z $has_headers ]]; then changed "added TensorFlow's headers"; fi
}

supply_libraries() {
  local flag
  if [[ -n $links_cuda ]]; then
    leading+=("-L$cuda_home/lib64")
    ending+=("${gpu_link_flags[@]}")
  fi
  if [[ -z $links_tensorflow ]]; then return; fi
  leading+=("-L${framework%/*}")
  # For a name without a version inside -Wl.
  if [[ -d $home/tensorflow ]]; then ending+=("-L$home/tensorflow"); fi
  ending+=("$framework_flag")
  # A library finds TensorFlow loaded already, but a program does not.
  if [[ -z $is_shared ]]; then ending+=(-Xlinker -rpath -Xlinker "${framework%/*}"); fi
  if [[ $tool == nvcc ]]; then
    for flag in "${nvcc_host_link_flags[@]}"; do ending+=(-Xcompiler "$flag"); done
  else
    # clang warns of an -x that has no use.
    if [[ -n $language ]]; then ending+=(-x none); fi
    ending+=("${link_flags[@]}")
  fi
  if [[ -z $has_library ]]; then changed_link "linked ${framework##*/}"; fi
}

# Makes the lists of dependencies name the originals, so that editing one rebuilds what was made from its copy.
name_the_originals() {
  local file lists=("$depfile" "${output%.*}.d")
  for file in "${sources[@]##*/}"; do lists+=("${file%.*}.d"); done
  if [[ $mode == list ]]; then lists+=("$output"); fi
  for file in "${lists[@]}"; do
    if [[ -f $file ]] && grep -qF "$scratch" -- "$file"; then edit_depfile "s#$scratch/ported##g" "$file"; fi
  done
}

leading=() kept=() ending=() copies=() kept_archs=()
dialect=gnu own_standard= own_abi= other_host= has_headers= has_library= imposes_standard= imposes_abi=
names_archs= lacking_archs= drops_arch= dropped_gencodes=

if [[ $uses == tensorflow || -n $is_companion ]]; then
  for file in "${sources[@]}"; do
    if [[ $tool != cc || $file != *.c || $language == c++* ]]; then imposes_abi=1; fi
  done
  if [[ $uses == tensorflow ]]; then imposes_standard=$imposes_abi; fi
fi
# CMake identifies nvcc with the project's own architectures, and gives up if one is unknown.
if [[ $tool == nvcc && (-z $is_check || "${sources[*]} ${inputs[*]}" =~ CMakeCUDACompiler|main\.cu) ]]; then
  read_architectures "${words[@]}"
fi
if [[ -n $uses && ${#porter[@]} -gt 0 ]]; then port_sources; fi

rewrite "${words[@]}"
if [[ -n $imposes_standard ]]; then impose_standard; fi
if [[ -n $uses_cccl ]]; then serve_cccl; fi
if [[ -n $lacks_toolkit ]]; then supply_toolkits_headers; fi
if [[ -n $imposes_abi ]]; then impose_abi; fi
if [[ $uses == tensorflow ]]; then supply_headers; fi
if [[ $tool == nvcc ]]; then add_architectures; fi
if [[ -n $other_host && -z $is_check && ! $other_host -ef $host_compiler ]]; then
  changed "replaced the host compiler $other_host with $host_compiler"
fi
if [[ ${#copies[@]} -gt 0 && $tool != nvcc ]]; then leading+=("-fdebug-prefix-map=$scratch/ported="); fi
supply_libraries

set -- "${leading[@]}" "${kept[@]}" "${ending[@]}"
# The arguments may be in a file because there are too many for a command line.
if [[ -n $had_response_file && $tool != nvcc ]]; then
  make_scratch
  write_response_file "$@" >"$scratch/arguments"
  set -- "@$scratch/arguments"
fi
if [[ -z $scratch$KITLOCK_JOURNAL ]]; then exec "${program[@]}" "$@"; fi

if [[ ${#copies[@]} -gt 0 && $mode == list && -z $output$depfile ]]; then
  "${program[@]}" "$@" | LC_ALL=C sed "s#$scratch/ported##g"
  exit "${PIPESTATUS[0]}"
fi
"${program[@]}" "$@"
status=$?
if ((${#copies[@]})); then name_the_originals; fi
if [[ -z $is_check ]]; then record status "${sources[0]:-${output:-a.out}}" "$status"; fi
if [[ $status == 0 && -n $links_tensorflow && -n $is_shared ]]; then record library "${output:-a.out}"; fi
exit "$status"
