# Splits a response file into arguments as gcc does. Each is followed by the unit separator.
{ text = text $0 "\n" }
END {
  size = length(text)
  for (i = 1; i <= size; i++) {
    c = substr(text, i, 1)
    if (c == "\\") {
      word = word substr(text, ++i, 1)
    } else if (quote != "") {
      if (c == quote) quote = ""; else word = word c
    } else if (c == "\"" || c == "'") {
      quote = c
    } else if (index(" \t\r\n\f\v", c)) {
      if (in_word) printf "%s\037", word
      word = ""
      in_word = 0
      continue
    } else {
      word = word c
    }
    in_word = 1
  }
}
