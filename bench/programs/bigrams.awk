# Makes up sentences, splits them and counts their pairs of words in nested arrays.
BEGIN {
  state = 1
  for (line = 0; line < 25000; line++) {
    sentence = ""
    for (i = 0; i < 12; i++) {
      state = state * 16807 % 2147483647
      sentence = sentence " word" state % 400
    }
    count = split(toupper(sentence), words)
    for (i = 1; i < count; i++) followers[words[i]][words[i + 1]]++
  }
  for (word in followers) pairs += length(followers[word])
  print pairs
}
