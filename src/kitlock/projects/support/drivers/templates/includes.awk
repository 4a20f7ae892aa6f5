# Follows the includes of some sources through the project's headers, which is far quicker than preprocessing.
# It prints "tensorflow" if they use TensorFlow. Otherwise it prints "old-cuda" if they may use what the toolkit has
# dropped, and after a colon "cccl" for its Thrust, CUB or libcu++, or else "toolkit" for a header that only it has.
#
# Arguments: a pattern for old CUDA code and the toolkit's include folder (both empty without a toolkit), "1" if the
# sources are compiled as CUDA, and then paths.
# Each has a letter in front: S for a source, I for an include folder, and X for one that is not the project's.

function readable(path,    line, status) {
  if (path in seen) return 1
  status = (getline line < path)
  close(path)
  return status >= 0
}

function visit(path) {
  # "a/../b" would otherwise grow for ever in headers that include each other.
  gsub(/\/(\.?\/)+/, "/", path)
  while (match(path, /\/[^\/.][^\/]*\/\.\.\//)) path = substr(path, 1, RSTART) substr(path, RSTART + RLENGTH)
  if (!(path in seen) && queued < 20000) {
    seen[path] = 1
    queue[++queued] = path
  }
}

# Eigen, Abseil and protobuf count as TensorFlow, unless the build has a copy of its own.
function is_tensorflows_copy(name,    i) {
  for (i = 1; i <= folder_count; i++) {
    if (readable(folders[i] "/" name)) return readable(folders[i] "/tensorflow/core/framework/op.h")
  }
  return !readable("/usr/include/" name) && !readable("/usr/local/include/" name)
}

function is_only_toolkits(name,    i) {
  for (i = 1; i <= folder_count; i++) {
    if (readable(folders[i] "/" name)) return 0
  }
  return readable(toolkit "/" name)
}

# Returns 1 if an include is of TensorFlow. A header of the project's is queued.
function follow(name, is_quoted, beside,    i) {
  if (name ~ /^(third_party\/)?tensorflow\/(core|c|cc|compiler|stream_executor|tsl|python)\//) return 1
  if (name ~ /^(tsl\/(platform|profiler)|xla|third_party\/(eigen3|gpus))\//) return 1
  if (name ~ /^(cuda|cublas|cub\/|thrust\/)/) uses_cuda = 1
  # The standard library's names have no dot, and a folder may have the same name.
  is_file_name = name ~ /\.[^\/]*$/
  if (is_quoted && (is_file_name || name ~ /Eigen\//) && readable(beside name)) return visit(beside name)
  if (name in looked_for) return 0
  looked_for[name] = 1
  if (name ~ /^(Eigen|unsupported\/Eigen|absl|google\/protobuf)\//) return is_tensorflows_copy(name)
  if (name ~ /^\// && readable(name)) return visit(name)
  for (i = 1; is_file_name && i <= folder_count; i++) {
    if (is_own[i] && readable(folders[i] "/" name)) return visit(folders[i] "/" name)
  }
  if (name ~ /^(cub\/|thrust\/|cuda\/[a-z_\/]*$|cooperative_groups)/) needs = "cccl"
  if (!needs && toolkit && name ~ /^(cu|nv|vector_|device_|driver_).*\.h$/ && is_only_toolkits(name)) needs = "toolkit"
  return 0
}

BEGIN {
  old_cuda = ARGV[1]
  toolkit = ARGV[2]
  uses_cuda = ARGV[3] == "1"
  for (i = 4; i < ARGC; i++) {
    path = substr(ARGV[i], 2)
    if (path !~ /^\//) path = "./" path
    if (ARGV[i] ~ /^S/) {
      visit(path)
    } else {
      folders[++folder_count] = path
      is_own[folder_count] = ARGV[i] ~ /^I/
    }
  }
  for (done = 1; done <= queued; done++) {
    file = beside = queue[done]
    sub(/[^\/]*$/, "", beside)
    while ((getline line < file) > 0) {
      if (index(line, "include") && match(line, /^(\357\273\277)?[ \t]*#[ \t]*include[ \t]*["<][^">]+/)) {
        name = substr(line, 1, RLENGTH)
        is_quoted = name ~ /"/
        sub(/^[^"<]*["<]/, "", name)
        if (follow(name, is_quoted, beside)) {
          print "tensorflow"
          exit
        }
      } else if (uses_cuda && old_cuda != "" && line ~ old_cuda) {
        answer = "old-cuda"
      }
    }
    close(file)
  }
  print answer ":" needs
}
