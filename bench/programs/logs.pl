# Writes log lines, parses them, and groups the requests in nested hashes.
use strict;
use warnings;

my $total = 0;
for my $day (1 .. 4) {
    my @lines = map {
        sprintf 'host%d GET /shop/%d/item/%d?day=%d&page=%d %d', $_ % 211, $_ % 37, $_ * 7919 % 10007, $day, $_ % 9, $_ % 1500
    } 1 .. 20_000;
    my %requests;
    for my $line (@lines) {
        my ($host, $method, $url, $bytes) = split ' ', $line;
        my ($path, $query) = split /\?/, $url;
        push @{ $requests{$host} },
            { method => $method, path => [ split m{/}, $path ], query => { split /[&=]/, $query }, bytes => $bytes };
    }
    for my $host (sort keys %requests) {
        $total += length join ',', map { join '/', reverse @{ $_->{path} } } @{ $requests{$host} };
    }
}
print "$total\n";
