#!/bin/bash
# Usage: fetch-package PACKAGE=VERSION
# Unpacks one package of ./sources.list into ./root.
set -euo pipefail
mkdir -p lists/partial
options=()
for option in "Dir::Etc::SourceList=$PWD/sources.list" Dir::Etc::SourceParts=- "Dir::State::Lists=$PWD/lists" \
  Dir::State::Status=/dev/null "Dir::Cache=$PWD" APT::Architecture=amd64 "APT::Sandbox::User=$(id -un)" \
  Acquire::Languages=none APT::Update::Error-Mode=any; do
  options+=(-o "$option")
done
apt-get -qq "${options[@]}" update
apt-get -qq "${options[@]}" download "$1"
dpkg-deb --extract ./*.deb root
