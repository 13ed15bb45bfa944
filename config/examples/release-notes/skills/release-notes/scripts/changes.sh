#!/bin/sh
git log --since=7.days --no-merges --format='%h %s'
