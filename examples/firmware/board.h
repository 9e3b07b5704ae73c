/* What startup.c gives the program, and takes from it. */
#pragma once

void print(const char* text);
int main(void);
