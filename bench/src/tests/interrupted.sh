#!/bin/sh
# Plays a hakmem compare that is interrupted.
kill -TERM $$
