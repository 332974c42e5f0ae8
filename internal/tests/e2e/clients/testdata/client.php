<?php
// Usage: client.php HOST PORT text|binary [USER PASSWORD]

function expect($got, $want): void
{
    if ($got !== $want) {
        throw new Exception(sprintf('got %.200s, want %.200s', var_export($got, true), var_export($want, true)));
    }
}

[, $host, $port, $protocol] = $argv;
$m = new Memcached();
$m->setOptions([
    Memcached::OPT_BINARY_PROTOCOL => $protocol === 'binary',
    Memcached::OPT_COMPRESSION => false,
    Memcached::OPT_TCP_NODELAY => true,
    Memcached::OPT_CONNECT_TIMEOUT => 30000,
    Memcached::OPT_POLL_TIMEOUT => 30000,
]);
if ($argc > 4) {
    $m->setSaslAuthData($argv[4], $argv[5]);
}
$m->addServer($host, (int) $port);
if (!$m->set('first', 1)) {
    exit("refused: {$m->getResultMessage()}\n");
}
expect($m->delete('first'), true);

// The types travel in the flags.
$values = ['array' => ['a' => [1]], 'bool' => true, 'float' => 1.5, 'int' => 41, 'large' => random_bytes(900000), 'text' => "a\r\nEND\r\n"];
expect($m->setMulti($values), true);
$found = $m->getMulti([...array_keys($values), 'absent']);
ksort($found);
expect($found, $values);
expect([$m->get('absent'), $m->getResultCode()], [false, Memcached::RES_NOTFOUND]);
expect([$m->add('int', 0), $m->replace('absent', 0)], [false, false]);
expect([$m->increment('int'), $m->decrement('int', 2)], [42, 40]);
expect([$m->touch('int', 100), $m->touch('absent', 100)], [true, false]);

$token = $m->get('text', null, Memcached::GET_EXTENDED)['cas'];
expect($m->cas($token, 'text', 'b'), true);
expect([$m->cas($token, 'text', 'x'), $m->getResultCode()], [false, Memcached::RES_DATA_EXISTS]);
expect([$m->append('text', 'c'), $m->prepend('text', 'a'), $m->get('text')], [true, true, 'abc']);

expect(substr($m->getVersion()["$host:$port"], 0, 4), '1.6.');
expect($m->getStats()["$host:$port"]['curr_items'], count($values));
if ($protocol === 'binary') {
    expect([$m->increment('new', 1, 7), $m->increment('new', 1, 7)], [7, 8]);
} else {
    $keys = $m->getAllKeys();
    sort($keys);
    expect($keys, array_keys($values));
}

expect([$m->set('too-large', random_bytes(2000000)), $m->getResultCode()], [false, Memcached::RES_E2BIG]);
expect([$m->flush(), $m->get('int'), $m->getResultCode()], [true, false, Memcached::RES_NOTFOUND]);
expect($m->quit(), true);
echo "passed\n";
