# Grows and shrinks many strings, arrays and hashes.
use strict;
use warnings;

srand 1;
my (%words, $text);
for my $round (1 .. 5) {
    for (1 .. 80_000) {
        my $word = sprintf '%x', rand 60_000;
        push @{ $words{$word} }, $word x rand 30;
        $text .= "$word ";
    }
    delete @words{ grep { /$round/ } keys %words };
    $text =~ s/\b(\w)(\w+)/$2$1/g;
    my $joined = join '', map { @{ $words{$_} } } sort keys %words;
    print join(' ', scalar keys %words, length $joined, unpack '%32N*', $joined . $text), "\n";
}
